from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from odc.geo.geobox import GeoBox

import headland
from tests.support.scenes import grid_at, write_raster, write_site


@dataclass(frozen=True)
class Mapped:
    """A run, and a simulated truth that differs from its map in known places."""

    run: Path
    grid: GeoBox
    map: np.ndarray
    truth: np.ndarray
    truth_file: Path
    remap: object


@pytest.fixture(scope="session")
def mapped(tmp_path_factory, model) -> Mapped:
    """Two blocks. The top 8 rows are never seen, and the map is wrong in the bottom 8."""
    folder, grid = tmp_path_factory.mktemp("mapped"), grid_at((64, 2112))
    rows = np.indices(grid.shape)[0]
    site = write_site(folder / "site", grid, model, clouded=rows < 8)
    run = headland.run(site.job(folder / "run"))
    truth = (site.farmland ^ (rows >= 56)).astype(np.uint8)
    truth_file = write_raster(folder / "truth.tif", truth, grid)

    def remap(out, **changes):
        return headland.run(site.job(out, **changes))

    return Mapped(folder / "run", grid, run.read(), truth, truth_file, remap)
