"""The area to map, from a vector file or a box, as one valid shape in longitude and latitude."""

import warnings
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import shapely
from pyproj import Geod

from headland.errors import InputError
from headland.stac.lonlat import LONLAT, is_on_earth, polygons_of, project, split_at_antimeridian

MAX_FILE_BYTES = 200_000_000
MAX_VERTICES = 5_000_000
MAX_SQUARE_KM = 25_000_000
# Straight edges stay within centimetres of their place if no piece is longer than this.
_EDGE_METRES = 1000
EDGE_DEGREES = 0.02


def box_area(bbox: tuple[float, float, float, float]) -> shapely.Geometry:
    west, south, east, north = bbox
    name = f"The bbox {west:g},{south:g},{east:g},{north:g}"
    _check_range(name, bbox, "it takes degrees in the order west,south,east,north")
    if south > north:
        raise InputError(f"{name} has south and north swapped: the order is west,south,east,north.")
    # A west beyond its east crosses the antimeridian, unless that is the long way round.
    if west > east and east + 360 - west > 180:
        raise InputError(f"{name} has west and east swapped: the order is west,south,east,north.")
    if west == east or south == north:
        raise InputError(f"{name} is empty: it has no width or no height.")
    box = shapely.box(west, south, east + 360 * (west > east), north)
    return _checked_size(name, split_at_antimeridian(shapely.segmentize(box, 90)))


def file_area(path: Path) -> shapely.Geometry:
    name = f"The area in {path}"
    frame = _read_polygons(path)
    if frame.crs is None or not is_on_earth(frame.crs):
        raise InputError(
            f"{name} states no usable CRS; save it with one (a shapefile's is its .prj)."
        )
    shapes = shapely.force_2d(frame.geometry.to_numpy())
    if shapely.get_num_coordinates(shapes).sum() > MAX_VERTICES:
        raise InputError(f"{name} has more than {MAX_VERTICES:,} vertices; simplify it.")
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise InputError(f"{name} has coordinates that are not numbers.")
    if frame.crs.is_geographic:
        hint = "its longitude and latitude are swapped, or its CRS is wrong"
        _check_range(name, tuple(shapely.total_bounds(shapes)), hint)
    else:
        longest = _EDGE_METRES / frame.crs.axis_info[0].unit_conversion_factor
        shapes = shapely.segmentize(shapes, max(longest, shapely.length(shapes).sum() / 1e6))
    shapes = project(shapes, frame.crs.to_wkt(), LONLAT)
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise InputError(f"{name} lies off the globe, so its CRS or its axis order is wrong.")
    area = shapely.union_all([_valid(name, split_at_antimeridian(shape)) for shape in shapes])
    if area.area == 0:
        raise InputError(f"{name} is empty: its polygons enclose nothing.")
    return _checked_size(name, polygons_of(area))


def square_km(area: shapely.Geometry) -> float:
    dense = shapely.orient_polygons(shapely.segmentize(area, 1))
    return abs(Geod(ellps="WGS84").geometry_area_perimeter(dense)[0]) / 1e6


def _read_polygons(path: Path) -> geopandas.GeoDataFrame:
    if not path.exists():
        raise InputError(f"The area file {path} does not exist.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB.")
    try:
        with warnings.catch_warnings(action="ignore"):
            layers = _read_layers(path)
    except Exception as error:  # Each format's reader has errors of its own.
        reason = str(error).splitlines()[0].split(";")[0].rstrip(".")[:200]
        raise InputError(f"{path} cannot be read as a vector file: {reason}.") from None
    filled = {}
    for name, frame in layers.items():
        # GDAL reads a mistyped GeoJSON geometry as none, which would drop a field unnoticed.
        if path.suffix.lower().endswith("json") and (blank := frame.geometry.isna()).any():
            raise InputError(
                f"Feature {blank.argmax() + 1} in {path} has an empty or mistyped geometry; "
                "mend it or delete it."
            )
        parts = frame.geometry.dropna().explode().explode()
        if len(polygons := parts[(parts.geom_type == "Polygon") & ~parts.is_empty]):
            filled[name] = polygons.to_frame()
    if not filled:
        raise InputError(f"The area in {path} is empty: the file holds no polygons.")
    if len(filled) > 1:
        raise InputError(f"{path} has polygons in {', '.join(filled)}; save one layer by itself.")
    return next(iter(filled.values()))


def _read_layers(path: Path) -> dict[str, geopandas.GeoDataFrame]:
    suffix, source = path.suffix.lower(), str(path)
    if suffix in (".parquet", ".geoparquet"):
        return {"": geopandas.read_parquet(path)}
    if suffix in (".feather", ".arrow"):
        return {"": geopandas.read_feather(path)}
    if suffix == ".zip":
        # Zipping a folder puts the shapefile one level down, where GDAL does not look.
        with zipfile.ZipFile(path) as archive:
            names = [n for n in archive.namelist() if n.lower().endswith(".shp") and "/._" not in n]
        source = f"/vsizip/{path.absolute()}/{names[0]}" if len(names) == 1 else source
    return {
        name: geopandas.read_file(source, layer=name, columns=[], on_invalid="fix")
        for name in geopandas.list_layers(source).dropna()["name"]
    }


def _check_range(name: str, bounds: tuple[float, ...], hint: str) -> None:
    west, south, east, north = bounds
    if not (max(abs(south), abs(north)) <= 90 and max(abs(west), abs(east)) <= 360):
        raise InputError(f"{name} is off the globe: {hint}.")


def _valid(name: str, shape: shapely.Geometry) -> shapely.Geometry:
    """Mend the harmless flaws of real boundaries. Refuse a shape whose inside is a guess."""
    if shape.is_valid:
        return shape
    mended = polygons_of(shapely.make_valid(shape))
    if abs(mended.area - shape.area) > 1e-3 * mended.area:
        raise InputError(f"{name} is not a valid polygon: {shapely.is_valid_reason(shape)}.")
    return mended


def _checked_size(name: str, area: shapely.Geometry) -> shapely.Geometry:
    # The geodesic formula wraps round for areas above half the globe.
    if area.area > 360 * 30 or square_km(area) > MAX_SQUARE_KM:
        raise InputError(f"{name} is larger than the limit of {MAX_SQUARE_KM:,} km² a job.")
    return area
