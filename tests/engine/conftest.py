from datetime import date, timedelta

import numpy as np
import pytest

import headland
from benchmarks.cogs import write_items, write_scene
from tests.support.model import write_model
from tests.support.scenes import BARE, CLEAR, CLOUD, GREEN, grid_at

MONTHLY = [date(2024, 1, 15) + timedelta(30 * month) for month in range(12)]


class Season:
    """Simulated green land. On each date, `bare(index)` is bare and `clouded(index)` hidden."""

    def __init__(self, folder, shape, bare, clouded=lambda index: False, days=MONTHLY):
        self.folder, self.grid, self.runs = folder, grid_at(shape), 0
        noise, items = np.random.default_rng(0), []
        for index, day in enumerate(days):
            layers = {
                band: np.where(bare(index), BARE[band], GREEN[band]) + noise.integers(0, 16, shape)
                for band in GREEN
            }
            layers["scl"] = np.broadcast_to(np.where(clouded(index), CLOUD, CLEAR), shape)
            layers = {k: v.astype("uint8" if k == "scl" else "uint16") for k, v in layers.items()}
            items.append(write_scene(folder, day, layers, self.grid))
        write_items(folder, items, self.grid)

    def map(self, slope=8, bias=-0.8, **options):
        """With the defaults, one look leaves a pixel in doubt and bare-then-green settles it."""
        self.runs += 1
        job = headland.Job(
            aoi=self.folder / "aoi.geojson",
            season=2024,
            catalog=self.folder / "items.json",
            model=write_model(self.folder / f"model-{self.runs}", slope, bias),
            out=self.folder / f"run-{self.runs}",
            workers=1,
            **options,
        )
        return headland.run(job)


@pytest.fixture
def season(tmp_path):
    return lambda *arguments, **options: Season(tmp_path, *arguments, **options)


def dates_read(tile):
    return [step["date"] for step in tile.steps if step["scene"]]
