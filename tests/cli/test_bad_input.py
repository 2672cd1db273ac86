"""Bad input gets one sentence and status 2, and nothing is written."""

import copy
import json

import pytest

from tests.support.cli import assert_refused, headland, in_a_process
from tests.support.runs import files_of
from tests.support.scenes import with_hrefs, write_items
from tests.support.services import free_port


def box(text):
    return {"aoi": None, "bbox": text}


@pytest.mark.parametrize("command", ["map", "plan"])
@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"aoi": None}, "one area"),
        ({"bbox": "3,50,4,51"}, "one area"),
        ({"aoi": "absent.gpkg"}, "does not exist"),
        ({"aoi": "x" * 300}, "xxx"),
        ({"aoi": __file__}, "vector file"),
        (box("3,50,4"), "four numbers"),
        (box("3,50,4,north"), "bbox"),
        (box("3,50,nan,51"), "bbox"),
        (box("3,51,4,50"), "south and north swapped"),
        (box("4,50,3,51"), "west and east swapped"),
        (box("3,50,3,51"), "empty"),
        (box("500000,5599000,501000,5600000"), "degrees"),
        (box("50.54,3.0,50.56,3.02"), "swapped"),
        (box("3.001,50.55,3.00100001,50.55000001"), "smaller than one pixel"),
        ({"season": None}, "needs a season"),
        ({"season": "2024-10-01/2024-03-01"}, "reversed"),
        ({"season": "2024-02-30/2024-06-01"}, "not a date"),
        ({"season": "summer"}, "neither a year"),
        ({"season": "9999"}, "season"),
        ({"season": "0001"}, "season"),
        ({"season": "2019"}, "run from 2024-03-10 to 2024-09-10"),
        ({"catalog": "earth-serch"}, "earth-search"),
        ({"catalog": __file__}, "not a STAC document"),
        ({"catalog": "x" * 300}, "xxx"),
        ({"catalog": "http://"}, "address"),
        ({"collection": "radar"}, "none in the collection radar"),
        ({"model": "absent"}, "not a model folder"),
        ({"model": "x" * 300}, "xxx"),
        ({"strategy": "best"}, "'on-demand'"),
        ({"max_dates": 0}, "max_dates"),
        ({"workers": "many"}, "workers"),
        ({"crs": "EPSG:1"}, "not a known CRS"),
        ({"crs": "EPSG:4978"}, "not a CRS for maps"),
        ({"crs": "IAU_2015:49900"}, "crs"),
        ({"crs": "+proj=ortho +lon_0=-170 +lat_0=-50"}, "outside what the CRS"),
        ({"resolution": 0}, "resolution"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_option_is_refused(site, tmp_path, command, changes, phrase):
    assert_refused(headland(command, *site.flags(tmp_path / "run", **changes)), phrase)
    assert not (tmp_path / "run").exists()


def test_a_refusal_is_all_that_a_real_process_prints(site, tmp_path):
    result = in_a_process("map", *site.flags(tmp_path / "run", **box("50.54,3.0,50.56,3.02")))
    assert_refused(result, "No scenes")


def test_a_missing_band_is_named(site, tmp_path):
    items = copy.deepcopy(site.items)
    for item in items:
        del item["assets"]["nir"]
    catalog = write_items(tmp_path / "items.json", items)
    assert_refused(headland("map", *site.flags(tmp_path / "run", catalog=catalog)), "no nir band")


def test_integers_with_no_scale_are_not_taken_for_reflectance(site, tmp_path):
    items = with_hrefs(site.items, lambda href: str(site.folder / href))
    for item in items:
        for asset in item["assets"].values():
            asset.pop("raster:bands", None)
    catalog = write_items(tmp_path / "items.json", items)
    assert_refused(headland("map", *site.flags(tmp_path / "run", catalog=catalog)), "raster:scale")


def test_text_from_a_catalog_cannot_break_the_line_or_drive_the_terminal(site, tmp_path):
    catalog = write_items(tmp_path / "items.json", [{"id": "one\ntwo\x1b[2J"}])
    result = headland("map", *site.flags(tmp_path / "run", catalog=catalog))
    assert_refused(result, "two")
    assert "\x1b" not in result.err


@pytest.mark.parametrize("name", ["farmland.tif", "summary.json", "manifest.json"])
def test_someone_elses_files_are_left_alone(site, tmp_path, name):
    (tmp_path / name).write_text(json.dumps({"mine": True}))
    before = files_of(tmp_path)
    assert_refused(headland("map", *site.flags(tmp_path)), name)
    assert files_of(tmp_path) == before


@pytest.mark.parametrize(
    ("out", "phrase"),
    [
        (None, "needs an out"),
        (__file__, "is a file"),
        (f"{__file__}/run", "cannot be written"),
        ("x" * 300, "xxx"),
        ("gs://bucket/run", "s3://"),
        ("s3://", "bucket"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_an_unusable_output_is_refused(site, out, phrase):
    assert_refused(headland("map", *site.flags(out)), phrase)


def test_a_catalog_that_does_not_answer_is_a_failure_and_not_bad_input(site, tmp_path):
    catalog = f"http://127.0.0.1:{free_port()}"
    result = headland("map", *site.flags(tmp_path / "run", catalog=catalog, retries=0))
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert catalog in result.err


def test_a_missing_job_file_is_named(tmp_path):
    assert_refused(headland("map", tmp_path / "job.toml"), "job.toml")
