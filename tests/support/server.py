"""A loopback file server that fails on request, in a process of its own.

It also plays Planetary Computer's token service, at /token/ACCOUNT/CONTAINER.
"""

import json
import random
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests

from benchmarks.server import FileServer, RangeHandler
from tests.support.cli import started

SECRET = "s3cr3t"


@dataclass
class Fault:
    kind: str  # A status code, "cut" (half a body), "stall", "slow", or "hold" (until lifted).
    path: str = ""  # A regular expression.
    times: int = -1  # How many requests it hits; negative is all.
    chance: float = 1
    part: str = "any"  # Or only "header" or "pixels": GETs at, or past, the start of a file.
    after: int = 0  # Matching requests that pass before the first is hit.
    keep: int | None = None  # Bytes that a cut body keeps.


class Faulty:
    """The test's handle on a server."""

    def __init__(self, url: str, root: Path) -> None:
        self.url, self._root = url, root

    def url_of(self, path: Path) -> str:
        return f"{self.url}/{path.relative_to(self._root).as_posix()}"

    def set(self, *faults: Fault, token_uses: int | None = None) -> None:
        """Replace the faults and clear the log. With `token_uses`, rasters need a live token."""
        settings = {"faults": [asdict(fault) for fault in faults], "token_uses": token_uses}
        requests.post(f"{self.url}/_set", json=settings, timeout=60).raise_for_status()

    def log(self) -> dict:
        """`paths` asked for, faults that `hit`, `tokens` issued, and the `most_at_once`."""
        return requests.get(f"{self.url}/_log", timeout=60).json()


class _State:
    def __init__(self, faults=(), token_uses=None) -> None:
        self.faults, self.token_uses = [Fault(**fault) for fault in faults], token_uses
        self.log = {"paths": [], "hit": 0, "tokens": 0, "most_at_once": 0}
        self.random, self.at_once, self.uses_left = random.Random(0), 0, {}


class _Handler(RangeHandler):
    state = _State()
    fault: Fault | None = None

    def do_POST(self) -> None:
        _Handler.state = _State(**json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.reply(200)

    def do_GET(self) -> None:
        state = self.state
        if self.path == "/_log":
            return self.reply(200, json.dumps(state.log).encode())
        with self.server.counting:
            state.log["paths"].append(self.path)
            self.fault = next((fault for fault in state.faults if self._is_hit(fault)), None)
            state.log["hit"] += self.fault is not None
            state.at_once += 1
            state.log["most_at_once"] = max(state.log["most_at_once"], state.at_once)
        kind = self.fault.kind if self.fault else ""
        time.sleep({"slow": 0.02, "stall": 5}.get(kind, 0))
        while kind == "hold" and state is _Handler.state:
            time.sleep(0.02)
        with self.server.counting:
            state.at_once -= 1
        if kind.isdigit():
            return self.reply(int(kind))
        if kind == "stall":
            self.close_connection = True
        elif self.path.startswith("/token/"):
            self.reply(200, json.dumps(self._new_token()).encode())
        elif state.token_uses and ".tif" in self.path and not self._spend_token():
            self.reply(403)
        else:
            super().do_GET()

    def send_range(self, path: Path, start: int, count: int) -> None:
        if self.fault and self.fault.kind == "cut":
            count, self.close_connection = min(self.fault.keep or count // 2, count - 1), True
        super().send_range(path, start, count)

    def _is_hit(self, fault: Fault) -> bool:
        span = self.headers.get("Range", "")
        part = "header" if span.startswith("bytes=0-") else "pixels" if span else "other"
        if not (fault.times and re.search(fault.path, self.path) and fault.part in ("any", part)):
            return False
        fault.after -= 1
        hit = fault.after < 0 and self.state.random.random() < fault.chance
        fault.times -= hit
        return hit

    def _new_token(self) -> dict[str, str]:
        with self.server.counting:
            self.state.log["tokens"] += 1
            token = f"se=2030&sig={SECRET}{random.getrandbits(64)}"
            self.state.uses_left[token] = self.state.token_uses or 0
        expiry = datetime.now(UTC) + timedelta(minutes=45)
        return {"token": token, "msft:expiry": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}

    def _spend_token(self) -> bool:
        token, uses_left = self.path.partition("?")[2], self.state.uses_left
        with self.server.counting:
            uses_left[token] = uses_left.get(token, 0) - 1
            return uses_left[token] >= 0


@contextmanager
def faulty_server(root: Path) -> Iterator[Faulty]:
    repository = Path(__file__).parents[2]
    with started(sys.executable, "-m", __name__, root, cwd=repository, stderr=None) as process:
        yield Faulty(process.stdout.readline().strip(), root)


if __name__ == "__main__":
    server = FileServer(Path(sys.argv[1]), handler=_Handler)
    print(server.url, flush=True)
    server.serve_forever()
