import geopandas
import numpy as np
import pytest

import headland
from tests.support.model import write_model
from tests.support.scenes import grid_at, write_area, write_site


@pytest.mark.parametrize("strategy", ["on-demand", "fixed", "all"])
def test_maps_the_known_fields(site, tmp_path, strategy):
    run = headland.run(site.job(tmp_path, strategy=strategy))
    assert np.array_equal(run.read(), site.farmland)
    assert run.summary["farmland_ha"] == pytest.approx(site.farmland.sum() / 100, rel=0.002)


def test_a_pixel_under_cloud_on_every_date_is_unmapped_and_uncounted(tmp_path):
    always_crop = write_model(tmp_path / "model", slope=0, bias=9)
    clouded = np.zeros((64, 600), bool)
    clouded[:, 200:] = True
    site = write_site(tmp_path, grid_at(clouded.shape), always_crop, clouded)
    run = headland.run(site.job(tmp_path / "run"))
    assert np.array_equal(run.read(), np.where(clouded, 255, 1))
    assert run.summary["farmland_ha"] == pytest.approx(128, rel=0.002)
    assert "unobserved" in set(run.tiles()["outcome"])
    assert any("no clear view" in warning for warning in run.summary["warnings"])


def test_pixels_outside_the_area_are_unmapped(site, tmp_path):
    frame = site.grid.extent.geom.difference(site.grid[16:32, 16:48].extent.geom)
    geopandas.GeoSeries([frame], crs=str(site.grid.crs)).to_file(tmp_path / "frame.gpkg")
    run = headland.run(site.job(tmp_path / "run", aoi=tmp_path / "frame.gpkg"))
    expected = site.farmland.astype("uint8")
    expected[16:32, 16:48] = 255
    assert np.array_equal(run.read(), expected)


def test_blocks_that_no_scene_covers_are_unmapped(site, tmp_path):
    aoi = write_area(tmp_path / "wide.gpkg", grid_at((64, 2500)))
    farmland = headland.run(site.job(tmp_path / "run", aoi=aoi)).read()
    assert np.array_equal(farmland[:, :96], site.farmland)
    assert (farmland[:, 96:] == 255).all()
