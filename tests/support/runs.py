"""Comparing run folders, waiting on runs in other processes, and filling their disk."""

import resource
import time
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path


def files_of(folder: Path) -> dict[str, bytes]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def assert_same_map(folder: Path, reference: Path) -> None:
    """The COGs, the Zarr and the log are equal, byte for byte."""
    ours, theirs = (
        {
            name: content
            for name, content in files_of(run).items()
            if not name.startswith(("store/", "manifest.json", "summary.json", "item.json"))
        }
        for run in (folder, reference)
    )
    assert "tiles.parquet" in theirs
    assert [name for name in ours | theirs if ours.get(name) != theirs.get(name)] == []


def wait_for(condition: Callable[[], object], seconds: float = 120) -> None:
    """The limit only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


@contextmanager
def no_room_past(size):
    """Writes that would take a file past `size` fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
