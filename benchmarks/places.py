"""The labelled places, each as a catalog that `headland map` can run on.

A table's points are laid out as square fields, in order of location, in one tile. Its overviews
are averaged, so a preview blurs four neighbouring points, as real ones blur fields.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from odc.geo.geobox import GeoBox

from benchmarks.cogs import BANDS, SCALE, write_items, write_scene

TABLES = ("sudan", "pune", "mekong", "amazon")
ONE_CLASS_TABLES = ("usa-crops", "rondonia-noncrop", "ponds")
SITES = {
    "flanders": ("flanders-2018", "2017-11-01/2018-10-31"),
    "rhine": ("rhine-2021", "2021-04-01/2021-09-30"),
    "herault": ("herault-2018", "2018"),
}
UNKNOWN = 255
FIELD, _SIDE = 8, 32  # Pixels to a field's side, and fields to the tile's.
_DITHER = 4  # Digital numbers: 0.0003 in reflectance at most.
_GRID = GeoBox((FIELD * _SIDE,) * 2, Affine(10, 0, 500_000, 0, -10, 5_000_000), "EPSG:32631")


@dataclass(frozen=True)
class Place:
    name: str
    catalog: Path
    aoi: Path
    season: str
    truth: np.ndarray  # On the scenes' grid: 1 farmland, 0 not, UNKNOWN.
    grid: GeoBox
    points: pd.DataFrame | None = None  # A table's: one row a field, row by row across the tile.


def site(shared: Path, name: str) -> Place:
    folder, season = shared / "sites" / SITES[name][0], SITES[name][1]
    first = folder / "reference.tif" if name != "herault" else min(folder.glob("*/*B04_10m.jp2"))
    with rasterio.open(first) as file:
        grid, values = GeoBox(file.shape, file.transform, file.crs.to_string()), file.read(1)
    truth = _annual_crops(folder / "parcels", grid) if name == "herault" else values
    return Place(name, folder / "catalog.json", folder / "aoi.geojson", season, truth, grid)


def table(shared: Path, name: str, seed: int, work: Path) -> Place:
    """A seeded draw of the table's labelled points, with replacement if it has too few."""
    rows = pd.read_parquet(shared / "series" / "check" / f"{name}.parquet")
    labelled = rows[rows.farmland >= 0].groupby("sample_id")[["lon", "lat", "farmland"]].first()
    drawn = labelled.sample(_SIDE**2, replace=len(labelled) < _SIDE**2, random_state=seed)
    # Strips of latitude, each from west to east. Points with no location stay shuffled.
    drawn = drawn.sort_values("lat", kind="stable").reset_index()
    drawn = drawn.assign(strip=drawn.index // _SIDE).sort_values(["strip", "lon"], kind="stable")
    folder = work / f"{name}-{seed}"
    if not (folder / "items.json").exists():
        scenes = [
            write_scene(folder, day.date(), _layers(seen, drawn.sample_id), _GRID)
            for day, seen in rows.groupby("date")
        ]
        write_items(folder, scenes, _GRID)
    season = f"{rows.date.min():%Y-%m-%d}/{rows.date.max():%Y-%m-%d}"
    truth = _as_fields(drawn.farmland.to_numpy(np.uint8))
    return Place(name, folder / "items.json", folder / "aoi.geojson", season, truth, _GRID, drawn)


def _as_fields(values: np.ndarray) -> np.ndarray:
    return values.reshape(_SIDE, _SIDE).repeat(FIELD, 0).repeat(FIELD, 1)


def _layers(seen: pd.DataFrame, ids: pd.Series) -> dict[str, np.ndarray]:
    bands = [band for band in BANDS if seen[band].notna().any()]
    values = seen.groupby("sample_id")[bands].mean().reindex(ids)
    clear = values.notna().all(axis=1).to_numpy()
    numbers = (values / SCALE).round().clip(1, 60_000).fillna(0).to_numpy(np.uint16) * clear[
        :, None
    ]
    layers = {band: _as_fields(column) for band, column in zip(bands, numbers.T, strict=True)}
    # Flat fields would compress to nothing, and a full read would seem as cheap as a preview.
    random = np.random.default_rng(len(seen))
    for layer in layers.values():
        layer += random.integers(0, _DITHER, layer.shape, np.uint16) * (layer > 0)
    return layers | {"scl": _as_fields(np.where(clear, 4, 9).astype(np.uint8))}


def _annual_crops(parcels: Path, grid: GeoBox) -> np.ndarray:
    """EuroCrops parcels: the cereals are farmland; vines, grass and unkept land are not."""
    import geopandas
    from rasterio.features import rasterize

    frame = geopandas.read_file(parcels).to_crs(str(grid.crs))
    crop = frame["EC_hcat_n"]
    # Fallow and unnamed land may or may not have been tilled that season.
    unclear, arable = crop.str.contains("fallow|not_known"), crop.str.contains("wheat|cereals")
    shapes = zip(frame.geometry[~unclear], arable[~unclear].astype(int), strict=True)
    return rasterize(shapes, tuple(grid.shape), UNKNOWN, transform=grid.transform, dtype="uint8")
