"""A loopback file server with range requests, added latency, and a count of what it sent.

python -m benchmarks.server FOLDER [--latency SECONDS] prints its address, then serves.
GET /_sent answers with the requests and bytes so far.
"""

import argparse
import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


class FileServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, root: Path, latency: float = 0, handler: type | None = None) -> None:
        super().__init__(("127.0.0.1", 0), handler or RangeHandler)
        self.root, self.latency = root.absolute(), latency
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sent = {"requests": 0, "bytes": 0}
        self.counting = threading.Lock()


class RangeHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: FileServer

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_GET(self) -> None:
        name = unquote(urlsplit(self.path).path).lstrip("/")
        if name == "_sent":
            return self.reply(200, json.dumps(self.server.sent).encode())
        time.sleep(self.server.latency)
        path = self.server.root / name
        if ".." in name or not path.is_file():
            return self.reply(404)
        size = path.stat().st_size
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start = int(span[1]) if span else 0
        stop = min(int(span[2]) + 1, size) if span and span[2] else size
        if start >= stop:
            return self.reply(416)
        self.send_response(206 if span else 200)
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Length", str(stop - start))
        if span:
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{size}")
        self.end_headers()
        count = 0 if self.command == "HEAD" else stop - start
        with self.server.counting:
            self.server.sent["requests"] += 1
            self.server.sent["bytes"] += count
        if count:
            self.send_range(path, start, count)

    def send_range(self, path: Path, start: int, count: int) -> None:
        with path.open("rb") as file:
            self.connection.sendfile(file, start, count)

    def reply(self, status: int, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serving(root: Path, latency: float = 0) -> Iterator[str]:
    """The address of a server in a process of its own, so that it shares no GIL with readers."""
    command = [sys.executable, __file__, str(root), "--latency", str(latency)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--latency", type=float, default=0)
    arguments = parser.parse_args()
    server = FileServer(arguments.folder, arguments.latency)
    print(server.url, flush=True)
    server.serve_forever()
