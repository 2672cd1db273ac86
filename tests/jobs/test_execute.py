import sys

import numpy as np
import pytest

import headland
from tests.support.cli import finish, started
from tests.support.model import write_model
from tests.support.runs import assert_same_map
from tests.support.scenes import grid_at, write_site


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


def test_a_script_needs_no_main_guard_and_workers_change_nothing(strip, tmp_path):
    options = {key: str(value) for key, value in strip.options(workers=3).items()}
    script = tmp_path / "script.py"
    script.write_text(
        f"import headland\nprint('once')\nheadland.run(headland.Job(out='three', **{options}))"
    )
    with started(sys.executable, script, cwd=tmp_path) as process:
        result = finish(process)
    assert (result.status, result.out, result.err) == (0, "once\n", "")
    headland.run(strip.job(tmp_path / "one"))
    assert_same_map(tmp_path / "three", tmp_path / "one")
