"""The log as GeoParquet, one row a tile."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from headland.runs.logs import OUTLINED_LOG, with_outlines
from headland.runs.manifest import FORMAT_VERSION
from headland.runs.stored import StoredRun

_ROW_GROUP = 8192
# With no `crs` key, GeoParquet means longitude and latitude.
_GEO = {
    "version": "1.1.0",
    "primary_column": "geometry",
    "columns": {"geometry": {"encoding": "WKB", "geometry_types": ["Polygon", "MultiPolygon"]}},
}


def write_tiles(run: StoredRun, path: Path) -> set[str]:
    """Write the log. Returns the ids of the scenes that it names."""
    metadata = {"geo": json.dumps(_GEO), "headland:format_version": str(FORMAT_VERSION)}
    scenes: set[str] = set()
    waiting: list[pa.Table] = []
    with pq.ParquetWriter(path, OUTLINED_LOG.with_metadata(metadata), compression="zstd") as writer:
        for zone, log in run.logs():
            waiting.append(with_outlines(zone, log))
            named = log["steps"].combine_chunks().flatten().field("scene").drop_null().unique()
            scenes.update(name for names in named.to_pylist() for name in names.split("+"))
            if sum(map(len, waiting)) >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
        if waiting:
            writer.write_table(pa.concat_tables(waiting))
    return scenes
