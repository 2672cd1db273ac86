"""A layer as a Cloud Optimized GeoTIFF: one writer streams a tiled file, then converts it."""

from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from odc.geo.geobox import GeoBox
from rasterio.windows import Window

from headland.engine.layout import Rect
from headland.engine.records import NODATA

# Yellow on dark blue-grey: apart in lightness too, for colour-blind eyes.
CLASS_COLOURS = {0: (58, 74, 92, 255), 1: (245, 200, 66, 255), NODATA: (0, 0, 0, 0)}
_GDAL = {"GDAL_CACHEMAX": 64_000_000, "GDAL_PAM_ENABLED": "NO"}


class CogWriter:
    def __init__(self, path: Path, grid: GeoBox, layer: str, meaning: str) -> None:
        self._path, self._classes = path, layer == "farmland"
        self._tiled = path.with_suffix(".tiled.tif")
        with rasterio.Env(**_GDAL):
            self._file = rasterio.open(
                self._tiled,
                "w",
                driver="GTiff",
                width=grid.width,
                height=grid.height,
                count=1,
                dtype="uint8",
                crs=str(grid.crs),
                transform=grid.transform,
                nodata=NODATA,
                tiled=True,
                blockxsize=512,
                blockysize=512,
                compress="zstd",
                zstd_level=1,
                sparse_ok=True,
                bigtiff="yes",
            )
        self._file.set_band_description(1, layer)
        self._file.update_tags(farmland_means=meaning)
        if self._classes:
            self._file.write_colormap(1, CLASS_COLOURS)

    def write(self, rect: Rect, values: np.ndarray) -> None:
        with rasterio.Env(**_GDAL):
            self._file.write(values, 1, Window(rect.left, rect.top, rect.width, rect.height))

    def finish(self) -> None:
        with rasterio.Env(**_GDAL):
            self._file.close()
            rasterio.shutil.copy(
                self._tiled,
                self._path,
                driver="COG",
                compress="deflate",
                level=1,
                bigtiff="if_safer",
                # Averaging classes would invent ones that do not exist.
                overview_resampling="nearest" if self._classes else "average",
            )
        self._tiled.unlink()
