"""Arguments and flags that several commands share."""

from typing import Annotated, Any

import typer

Run = Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON alone.")]


def flag(metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False, **limits)
