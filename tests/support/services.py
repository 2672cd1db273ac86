"""Real servers of other projects, each on a free loopback port."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.cli import started
from tests.support.runs import wait_for


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(program: str, *arguments: object, **options) -> Iterator[subprocess.Popen]:
    """A program of this Python environment, with its output dropped."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with started(Path(sys.executable).with_name(program), *arguments, **quiet | options) as process:
        yield process


@contextmanager
def listening(port: int, program: str, *arguments: object) -> Iterator[subprocess.Popen]:
    def answers() -> bool:
        assert process.poll() is None, f"{program} ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with running(program, *arguments) as process:
        wait_for(answers)
        yield process
