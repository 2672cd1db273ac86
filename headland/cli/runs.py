"""`explain`."""

import re
from typing import Annotated

import typer

from headland.cli.messages import say
from headland.cli.options import Run
from headland.errors import InputError

commands = typer.Typer()


# A western longitude starts with a minus sign, and is no option.
@commands.command(context_settings={"ignore_unknown_options": True})
def explain(
    run: Run,
    place: Annotated[list[str], typer.Argument(metavar="LON,LAT", help="In degrees.")],
) -> None:
    """Tell why a place is, or is not, called farmland."""
    from headland.runs.run import open_run

    written = " ".join(place)
    try:
        lon, lat = map(float, re.split(r"[,;\s]+", written.strip()))
    except ValueError:
        raise InputError(f"{written!r} is not LON,LAT in degrees, such as 3.024,50.816.") from None
    say(open_run(run).explain(lon, lat))
