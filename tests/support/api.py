"""A STAC API on loopback that filters nothing, and can misbehave as real ones have."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.server import FileServer, RangeHandler


class Api(FileServer):
    def __init__(self, items: list[dict]) -> None:
        super().__init__(Path(), handler=_Handler)
        self.items, self.searches = items, []
        self.collections = ["simulated"]
        self.page_size = 2
        self.advance = 2  # Below `page_size` pages overlap; at 0 they never end.
        self.largest_limit = 10_000  # Above it, the answer is 502.
        self.faults: list[int | str] = []  # The next answers: statuses, or "cut".

    def page(self, search: dict) -> dict:
        start = search.get("next", 0)
        link = {"rel": "next", "method": "POST", "href": f"{self.url}/search"}
        link["body"] = search | {"next": start + self.advance}
        features = self.items[start : start + self.page_size]
        return {"type": "FeatureCollection", "features": features, "links": [link] * bool(features)}


class _Handler(RangeHandler):
    server: Api

    def do_GET(self) -> None:
        links = [
            {"rel": "search", "method": "POST", "href": "/search"},
            {"rel": "data", "href": "/collections"},
        ]
        collections = [{"id": name} for name in self.server.collections]
        document = {"type": "Catalog", "links": links, "collections": collections}
        self.reply(200, json.dumps(document).encode())

    def do_POST(self) -> None:
        api = self.server
        search = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api.searches.append(search)
        fault = api.faults.pop(0) if api.faults else None
        body = json.dumps(api.page(search)).encode()
        if fault == "cut":
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:50])
            self.close_connection = True
        else:
            self.reply(fault or (502 if search["limit"] > api.largest_limit else 200), body)


@contextmanager
def stac_api(items: list[dict]) -> Iterator[Api]:
    with Api(items) as api:
        threading.Thread(target=api.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield api
        finally:
            api.shutdown()
