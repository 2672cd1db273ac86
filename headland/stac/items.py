"""From a STAC item, as JSON, to a scene. Both STAC 1.0 and 1.1 band metadata are read."""

import math
import re
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from affine import Affine
from shapely.geometry import shape

from headland.stac.access import needs_sas_token
from headland.stac.hrefs import resolve
from headland.stac.lonlat import split_at_antimeridian, to_lonlat
from headland.stac.masks import MASK_KEYS
from headland.stac.profiles import Item, Profile, baseline, profile_of
from headland.stac.scene import Asset, Scene, StatedGrid

_PICTURE_ROLES = {"visual", "overview", "thumbnail"}
_STAND_INS = {"nir": "nir08"}

Scaling = tuple[Any, Any, Any]  # Scale, offset and nodata.


def solar_day(item: Item, longitude: float) -> date:
    """The local date of an item, or of the middle of a composite's period."""
    properties = item["properties"]
    if properties.get("datetime"):
        moment = _moment(properties["datetime"])
    else:
        start, end = _moment(properties["start_datetime"]), _moment(properties["end_datetime"])
        moment = start + (end - start) / 2
    if moment.time() == time(0):  # A nominal date, not the time of an overpass.
        return moment.date()
    return (moment + timedelta(hours=longitude / 15)).date()


def footprint(item: Item) -> shapely.Geometry:
    outline = _shape(item.get("geometry"))
    west, south, east, north = outline.bounds
    if -180 <= west < east <= min(west + 180, 180) and south < north:
        return shapely.make_valid(outline)
    if outline.area == 0 or east - west > 180:
        # Some catalogs draw a scene on the antimeridian the long way round the globe.
        grids = (_grid(item, asset) for asset in item["assets"].values())
        if grid := next(filter(None, grids), None):
            return to_lonlat(_outline(grid), grid.crs)
    if outline.area == 0:
        raise ValueError("it states no footprint")
    return shapely.make_valid(split_at_antimeridian(outline))


def to_scene(
    item: Item, base: str, bands: Sequence[str], day: date, outline: shapely.Geometry
) -> Scene:
    """The item as a scene, with those of `bands` that it has. Hrefs are resolved from `base`."""
    profile, properties, assets = profile_of(item), item["properties"], item["assets"]
    found = {name: place for name in bands if (place := _find_band(assets, name, profile))}
    mask_key = _find_mask(assets)
    # ESA's originals, which Earth Search lists beside its COGs, always hold the offset.
    originals = any(_is_jp2(assets[key]) for key, _ in found.values())
    removed = False if originals else profile.offset_removed(item)
    usual = _stated(properties, (profile.scale, profile.offset(item), profile.nodata))
    product, revision = _product(item)
    cloud_cover = properties.get("eo:cloud_cover")
    return Scene(
        id=str(item["id"]),
        collection=sys.intern(item["collection"]) if item.get("collection") else None,
        profile=profile.name,
        day=day,
        footprint=outline,
        bands={
            name: _band(assets[key], index, base, usual, bool(removed))
            for name, (key, index) in found.items()
        },
        mask=Asset(_href(assets[mask_key], base)) if mask_key else None,
        mask_kind=MASK_KEYS[mask_key.lower()] if mask_key else None,
        grid=_grid(item, assets[found["red"][0]]) if "red" in found else None,
        cloud_cover=None if cloud_cover is None else min(max(float(cloud_cover), 0.0), 100.0),
        href=base,
        needs_sas_token=needs_sas_token(item, base),
        product=product,
        revision=revision,
        offset_check="pending" if removed is None else None,
    )


def _shape(geometry: dict[str, Any] | None) -> shapely.Geometry:
    if not geometry:
        return shapely.Polygon()
    if geometry["type"] == "Polygon" and len(geometry["coordinates"]) == 1:
        return shapely.polygons(np.array(geometry["coordinates"][0], float))  # The quick way.
    return shape(geometry)


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text.upper())
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _is_jp2(asset: dict[str, Any]) -> bool:
    return str(asset["href"]).lower().endswith(".jp2")


def _band_names(asset: dict[str, Any]) -> Iterator[str]:
    for band in asset.get("bands") or asset.get("eo:bands") or [asset]:
        yield str(band.get("eo:common_name") or band.get("common_name") or band.get("name")).lower()


def _find_band(assets: dict[str, Any], name: str, profile: Profile) -> tuple[str, int] | None:
    """The asset key and band index that hold a band. Common names alone are ambiguous."""
    for key in profile.keys.get(name, ()):
        if key in assets:
            return key, 1
    for wanted in (name, _STAND_INS.get(name)):
        candidates = []
        for key, asset in assets.items():
            names = list(_band_names(asset))
            roles = set(asset.get("roles") or ())
            if key == "visual" or (roles & _PICTURE_ROLES and "data" not in roles):
                continue
            if wanted in names or key.lower() == wanted:
                pixel = asset.get("gsd") or abs(asset.get("proj:transform", [math.inf])[0])
                rank = (key.lower() != wanted, pixel, len(names), _is_jp2(asset), key)
                candidates.append((rank, key, names.index(wanted) + 1 if wanted in names else 1))
        if candidates:
            return min(candidates)[1:]
    return None


def _find_mask(assets: dict[str, Any]) -> str | None:
    keys = {key.lower(): key for key in assets}
    return next((keys[key] for key in MASK_KEYS if key in keys), None)


def _href(asset: dict[str, Any], base: str) -> str:
    # USGS's own addresses need a browser login; its bucket does not.
    if asset["href"].startswith("https://landsatlook.usgs.gov/") and "alternate" in asset:
        asset = asset["alternate"].get("s3", asset)
    return resolve(asset["href"], base)


def _band(asset: dict[str, Any], index: int, base: str, usual: Scaling, removed: bool) -> Asset:
    scaling = _stated(asset, usual)
    for key in ("raster:bands", "bands"):
        if len(bands := asset.get(key) or ()) >= index:
            scaling = _stated(bands[index - 1], scaling)
    scale, offset, nodata = _numbers(*scaling)
    return Asset(_href(asset, base), index, scale, 0.0 if removed else offset, nodata)


def _stated(place: dict[str, Any], otherwise: Scaling) -> Scaling:
    scale = place.get("raster:scale", place.get("scale"))
    offset = place.get("raster:offset", place.get("offset"))
    nodata = place.get("nodata")
    return (
        otherwise[0] if scale is None else scale,
        otherwise[1] if offset is None else offset,
        otherwise[2] if nodata is None else nodata,
    )


@lru_cache(maxsize=64)  # A million assets then share a few floats.
def _numbers(*scaling: Any) -> Scaling:
    scale, offset, nodata = (None if value is None else float(value) for value in scaling)
    if scale == 0 or not math.isfinite((scale or 0) + (offset or 0)):
        raise ValueError(f"a scale of {scale} and an offset of {offset} give no reflectance")
    # Values that are not finite are always missing.
    return scale, offset, nodata if nodata is not None and math.isfinite(nodata) else None


def _grid(item: Item, asset: dict[str, Any]) -> StatedGrid | None:
    def stated(name: str) -> Any:
        return asset.get(f"proj:{name}") or item["properties"].get(f"proj:{name}")

    crs = stated("code") or (stated("epsg") and f"EPSG:{stated('epsg')}")
    if not (crs and stated("transform") and stated("shape")):
        return None
    rows, columns = stated("shape")
    transform = tuple(map(float, stated("transform")[:6]))
    if not (math.isfinite(sum(transform)) and Affine(*transform).determinant):
        raise ValueError("its proj:transform is no grid")
    return _shared_grid(str(crs).upper(), transform, (int(rows), int(columns)))


_shared_grid = lru_cache(maxsize=4096)(StatedGrid)  # All dates of a granule keep one copy.


def _outline(grid: StatedGrid) -> shapely.Geometry:
    width, _, left, _, height, top = grid.transform
    return shapely.box(left, top + height * grid.shape[0], left + width * grid.shape[1], top)


def _product(item: Item) -> tuple[str | None, str]:
    """What a Sentinel-2 granule's reprocessings share, and what orders them."""
    properties = item["properties"]
    strip = properties.get("s2:datastrip_id") or properties.get("eopf:datastrip_id") or ""
    start = re.search(r"_S(\d{8}T\d{6})", strip)
    granule = properties.get("grid:code") or properties.get("s2:mgrs_tile")
    if not (start and granule):
        return None, ""
    made = properties.get("s2:generation_time") or properties.get("processing:datetime") or ""
    # The date keeps apart items that were copied from one another and given new dates.
    taken = str(properties.get("datetime"))[:10]
    return f"{strip[:3]} {granule} {taken} {start[1]}", f"{baseline(item) or 0:05.2f} {made}"
