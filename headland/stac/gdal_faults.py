"""Faults that GDAL reports and then carries on from, which rasterio therefore only logs.

A header that was cut off opens without its scale or its overviews. A file closes without a word
on a full disk. Either would give a wrong map that looks right.
"""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Sound files draw other remarks, such as on unknown tags.
_FAULT = re.compile(
    r"I/?O error|(read|write|seek) error|error (occurred )?(while )?(writ|fetch)ing"
    r"|(can ?not|failed to) (read|decode|write)|too short|no space",
    re.IGNORECASE,
)
_LOGGER = logging.getLogger("rasterio._env")
_thread = threading.local()


@contextmanager
def raising_faults() -> Iterator[None]:
    """Raise OSError for what GDAL passed over in this thread. Use it within a `rasterio.Env`."""
    faults: list[str] = []
    _thread.faults = faults
    try:
        yield
    finally:
        _thread.faults = None
    if faults:
        raise OSError(faults[0])


def _note(record: logging.LogRecord) -> bool:
    faults = getattr(_thread, "faults", None)
    if faults is not None and record.levelno >= logging.INFO:
        message = str(record.args[-1] if isinstance(record.args, tuple) and record.args else "")
        if _FAULT.search(message):
            faults.append(message)
    # Users still see only the levels that they asked rasterio for.
    return logging.getLogger("rasterio").isEnabledFor(record.levelno)


_LOGGER.setLevel(logging.INFO)  # Where rasterio puts GDAL's failures.
_LOGGER.addFilter(_note)
