import json
import shutil

import geopandas
import numpy as np
import pandas as pd
import pytest

from tests.assess.helpers import labelled_sample, pixels_of, report, write_boxes
from tests.support.cli import assert_refused, headland


def test_no_flags_are_needed_and_the_design_is_stored(mapped, tmp_path):
    run = shutil.copytree(mapped.run, tmp_path / "run")
    assert headland("sample", run).status == 0
    table, layer = pd.read_csv(run / "sample.csv"), geopandas.read_file(run / "sample.gpkg")
    key = json.loads((run / "sample.design.json").read_text())
    assert key["format_version"] == 1
    assert len(table) == len(table.drop_duplicates(["lon", "lat"])) == 300
    assert layer.geometry.x.tolist() == pytest.approx(table.lon.tolist())
    assert (1 / table.inclusion_probability).sum() == pytest.approx(mapped.map.size, rel=1e-4)
    classes = {entry["stratum"]: entry["map_class"].split(",")[0] for entry in key["strata"]}
    on_map = table.stratum.map(classes).map({"other": 0, "farmland": 1, "unobserved": 255})
    assert on_map.tolist() == mapped.map[pixels_of(mapped.grid, table)].tolist()
    assert set(on_map) == {0, 1, 255}
    # Neither a word nor the order of the rows tells the labeller what the map said.
    body = (run / "sample.csv").read_text().partition("\n")[2]
    assert not any(word in body for word in ("farmland", "other", "sure", "unobserved"))
    assert (on_map.diff() != 0).sum() > 100


def test_the_seed_decides_the_points(mapped, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        headland("sample", mapped.run, "--out", tmp_path / f"{name}.csv", "--seed", seed)
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    first, other = (pd.read_csv(tmp_path / f"{name}.csv") for name in "ac")
    assert len(first.merge(other, on=["lon", "lat"])) < 10


def test_every_block_gets_its_share(mapped, tmp_path):
    _, cols = pixels_of(mapped.grid, labelled_sample(mapped, tmp_path / "s.csv", "--size", 5000))
    assert np.mean(cols >= 2048) == pytest.approx(64 / 2112, abs=0.01)
    assert np.mean(cols < 1056) == pytest.approx(0.5, abs=0.03)


def test_a_precision_is_met_in_each_region(mapped, tmp_path):
    windows, names = [np.s_[:, :200], np.s_[:, 200:]], ["=HYPERLINK(1)", "Île"]
    by = write_boxes(tmp_path / "regions.gpkg", mapped.grid, windows, name=names)
    labelled_sample(mapped, tmp_path / "sample.csv", "--by", by, "--precision", "8%")
    assert "=HYPER" not in (tmp_path / "sample.csv").read_text()
    regions = report("area", mapped.run, tmp_path / "sample.csv", "--by", by)["regions"]
    assert [region["region"] for region in regions] == names
    for region in regions:
        assert 0.04 < region["normal_margin_ha"] / region["farmland_ha"] < 0.1


@pytest.mark.parametrize("name", ["sample.csv", "sample.gpkg"])
@pytest.mark.parametrize(("column", "value"), [("farmland", 0), ("note", "wet"), ("mine", 1)])
def test_work_is_never_overwritten(mapped, tmp_path, name, column, value):
    path = tmp_path / name
    for seed in (0, 1):  # An untouched sample may go.
        assert headland("sample", mapped.run, "--out", path, "--seed", seed).status == 0
    table = pd.read_csv(path, dtype=object) if name.endswith("csv") else geopandas.read_file(path)
    table.loc[7, column] = value
    table.to_csv(path, index=False) if name.endswith("csv") else table.to_file(path)
    before = path.read_bytes()
    assert_refused(headland("sample", mapped.run, "--out", path), "holds labels")
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--precision", "0.5"], "takes a percentage"),
        (["--precision", "nan"], "takes a percentage"),
        (["--precision", "0.01%"], "over the limit"),
        (["--precision", "5", "--size", "50"], "either"),
        (["--by-column", "name"], "needs --by"),
        (["--out", "sample.xls"], "ends in .csv"),
    ],
)
def test_bad_flags_write_nothing(mapped, tmp_path, flags, phrase):
    assert_refused(headland("sample", mapped.run, "--out", tmp_path / "s.csv", *flags), phrase)
    assert not list(tmp_path.iterdir())
