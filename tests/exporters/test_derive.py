"""The run folder's files, opened as users open them."""

import json

import geopandas
import numpy as np
import pystac
import pytest
import rasterio
import rioxarray  # noqa: F401
import xarray
from rio_cogeo.cogeo import cog_validate

import headland
from tests.support.scenes import grid_at, write_site

GRID = grid_at((48, 2600))
CLOUDED = np.zeros(GRID.shape, bool)
CLOUDED[:, 2048:] = CLOUDED[:16, :300] = True  # All of the second block, and part of a tile.


@pytest.fixture(scope="module")
def site(tmp_path_factory, model):
    return write_site(tmp_path_factory.mktemp("clouded"), GRID, model, CLOUDED)


@pytest.fixture(scope="module")
def folder(site):
    headland.run(site.job(site.folder / "run"))
    return site.folder / "run"


def read(path, **options):
    with rasterio.open(path, **options) as file:
        return file.read(1)


@pytest.mark.parametrize("layer", ["farmland", "probability"])
def test_a_cog_is_valid_and_on_the_scenes_grid(folder, layer):
    assert cog_validate(folder / f"{layer}.tif", strict=True, quiet=True) == (True, [], [])
    with rasterio.open(folder / f"{layer}.tif") as file:
        assert (file.crs.to_epsg(), file.transform, file.nodata) == (32631, GRID.transform, 255)
        assert file.descriptions == (layer,)


def test_each_layer_holds_what_its_name_says(site, folder):
    assert np.array_equal(read(folder / "farmland.tif"), np.where(CLOUDED, 255, site.farmland))
    probability = read(folder / "probability.tif")
    assert (probability[CLOUDED] == 255).all()
    assert 90 < probability[~CLOUDED & site.farmland].min() <= 100
    assert 25 < probability[~CLOUDED & ~site.farmland].max() < 50
    run = headland.open_run(folder)
    assert np.array_equal(run.read("glance"), np.where(CLOUDED, 255, 0))
    assert np.array_equal(run.read("looks") == 0, CLOUDED)


@pytest.mark.parametrize("level", [0, 1])
def test_overviews_hold_the_classes_and_nothing_else(folder, level):
    assert set(np.unique(read(folder / "farmland.tif", overview_level=level))) == {0, 1, 255}


@pytest.mark.filterwarnings("error", "ignore::PendingDeprecationWarning")
def test_the_zarr_opens_with_its_crs_and_agrees_with_the_cogs(folder):
    layers = xarray.open_zarr(folder / "map.zarr")
    assert set(layers.data_vars) == {"farmland", "probability", "glance", "looks"}
    for name in ("farmland", "probability"):
        layer = layers[name]
        assert (layer.rio.crs.to_epsg(), layer.rio.transform()) == (32631, GRID.transform)
        assert layer.dtype == "uint8"
        assert np.array_equal(layer, read(folder / f"{name}.tif"))


def test_the_log_opens_in_geopandas_and_adds_up_to_the_summary(folder):
    tiles = geopandas.read_parquet(folder / "tiles.parquet")
    summary = json.loads((folder / "summary.json").read_text())
    assert summary == headland.open_run(folder).summary
    assert len(tiles) == summary["tiles"] == len(headland.open_run(folder).tiles()) == 11
    assert tiles.to_crs(32631).union_all().area == pytest.approx(GRID.extent.area, rel=1e-3)
    assert tiles["farmland_ha"].sum() == pytest.approx(summary["farmland_ha"], abs=0.01)
    assert tiles["bytes"].sum() + summary["survey_bytes"] == summary["bytes_read"]


def test_the_item_loads_in_pystac_and_names_what_is_there(site, folder):
    item = pystac.Item.from_file(folder / "item.json")
    assert all((folder / asset.href).exists() for asset in item.assets.values())
    assert item.ext.proj.code == "EPSG:32631"
    assert set() < set(item.properties["headland:scenes"]) <= {one["id"] for one in site.items}
