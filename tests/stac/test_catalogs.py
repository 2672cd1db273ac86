import json
from datetime import date

import numpy as np
import pytest
import shapely

import headland
from headland.errors import InputError, ReadError
from headland.jobs.area import box_area
from headland.stac.catalogs import search_boxes
from tests.support.api import stac_api
from tests.support.reading import search
from tests.support.scenes import with_hrefs, write_items
from tests.support.services import free_port, listening


def ids(catalog, site, **options):
    return [scene.id for scene in search(catalog, site.grid, **options)[0]]


def all_ids(site):
    return [item["id"] for item in site.items]


def write_static(folder, items):
    """A catalog, a collection that links back to it, and an item a file."""
    links = [{"rel": "child", "href": "../catalog.json"}]
    (folder / "sub").mkdir()
    for item in items:
        (folder / "sub" / f"{item['id']}.json").write_text(json.dumps(item))
        links.append({"rel": "item", "href": f"./{item['id']}.json"})
    (folder / "sub/collection.json").write_text(json.dumps({"type": "Collection", "links": links}))
    root = {"type": "Catalog", "links": [{"rel": "child", "href": "sub/collection.json"}]}
    (folder / "catalog.json").write_text(json.dumps(root))
    return folder / "catalog.json"


def test_maps_from_a_real_stac_server(site, server, tmp_path):
    items = with_hrefs(site.items, lambda href: server.url_of(site.folder / href))
    # Enough copies for several pages. They lie outside the season, but within its margin.
    late = {"properties": items[0]["properties"] | {"datetime": "2025-01-01T10:00:00Z"}}
    copies = [items[0] | late | {"id": f"late-{number}"} for number in range(150)]
    path, port = write_items(tmp_path / "items.json", copies + items), free_port()
    with listening(port, "rustac", "serve", path, "--addr", f"127.0.0.1:{port}"):
        run = headland.run(site.job(tmp_path / "run", catalog=f"http://127.0.0.1:{port}"))
    assert np.array_equal(run.read(), site.farmland)
    assert run.summary["dates_available"] == 4


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("kind", ["static", "collection"])
def test_relative_hrefs_start_from_their_own_document(site, server, tmp_path, kind, remote):
    up = "../.." if kind == "static" else ".."
    items = with_hrefs(site.items, lambda href: f"{up}/{site.folder.name}/{href}")
    path = write_static(tmp_path, items) if up == "../.." else write_items(tmp_path / "i", items)
    place = server.url_of if remote else str
    scenes, _ = search(place(path), site.grid)
    expected = [place(site.folder / item["id"] / "red.tif") for item in site.items]
    assert [scene.bands["red"].href for scene in scenes] == expected


def test_a_folder_stands_for_its_catalog(site, tmp_path):
    write_static(tmp_path, site.items)
    assert ids(tmp_path, site) == all_ids(site)


def test_a_catalog_saved_with_a_byte_order_mark_is_read(site, tmp_path):
    path = tmp_path / "items.json"
    path.write_text((site.folder / "items.json").read_text(), "utf-8-sig")
    assert ids(path, site) == all_ids(site)


def test_an_item_collection_over_http_is_followed_to_its_next_page(site, server, tmp_path):
    write_items(tmp_path / "two.json", site.items[2:])
    links = [{"rel": "next", "href": "two.json"}]
    page = {"type": "FeatureCollection", "features": site.items[:2], "links": links}
    (tmp_path / "one.json").write_text(json.dumps(page))
    assert ids(server.url_of(tmp_path / "one.json"), site) == all_ids(site)


def test_a_remote_catalog_cannot_name_local_files(site, server, tmp_path):
    items = with_hrefs(site.items, lambda href: (site.folder / href).as_uri())
    path = write_items(tmp_path / "items.json", items)
    assert ids(path, site) == all_ids(site)
    with pytest.raises(InputError, match="local file"):
        ids(server.url_of(path), site)


def test_overlapping_pages_give_each_scene_once(site):
    with stac_api(site.items) as api:
        api.advance = 1
        assert ids(api.url, site) == all_ids(site)


def test_regions_that_find_the_same_items_give_each_scene_once(site):
    with stac_api(site.items) as api:
        scenes, _ = search(api.url, shapely.box(-15, 35, 25, 55))
    assert len({tuple(one["bbox"]) for one in api.searches}) > 4
    assert [scene.id for scene in scenes] == all_ids(site)


def test_endless_paging_is_an_error(site):
    with stac_api(site.items) as api, pytest.raises(ReadError, match="never ends"):
        api.advance = 0
        ids(api.url, site)


def test_pages_shrink_for_a_server_that_cannot_send_large_ones(site):
    with stac_api(site.items) as api:
        api.largest_limit = 50
        assert ids(api.url, site) == all_ids(site)


@pytest.mark.parametrize("fault", [429, 500, 503, "cut"])
def test_a_failed_page_is_asked_for_again(site, fault):
    with stac_api(site.items) as api:
        api.faults = [None, fault]
        assert ids(api.url, site) == all_ids(site)
        assert api.searches[1] == api.searches[2]


def test_a_server_that_keeps_failing_is_not_taken_for_an_empty_one(site):
    with stac_api(site.items) as api, pytest.raises(ReadError, match="429"):
        api.faults = [None, *[429] * 9]
        ids(api.url, site)


def test_filters_that_a_server_ignores_are_applied_again(site):
    elsewhere = site.items[1] | {"id": "far", "geometry": shapely.box(0, 0, 1, 1).__geo_interface__}
    other = site.items[1] | {"id": "other", "collection": "radar"}
    with stac_api([*site.items, elsewhere, other]) as api:
        days = date(2024, 5, 10), date(2024, 7, 10)
        assert ids(api.url, site, days=days, collections=["simulated"]) == all_ids(site)[1:3]


def test_several_collections_need_a_choice(site):
    with stac_api(site.items) as api:
        api.collections = ["radar", "simulated"]
        with pytest.raises(InputError, match="--collection from radar, simulated"):
            ids(api.url, site)
        assert ids(api.url, site, collections=["simulated"]) == all_ids(site)


def test_a_box_across_the_antimeridian_is_two_small_searches():
    boxes = sorted(search_boxes(box_area((179.9, -17, -179.9, -16.9))))
    assert np.allclose(boxes, [(-180, -17, -179.9, -16.9), (179.9, -17, 180, -16.9)])


@pytest.mark.parametrize("seed", range(5))
def test_regions_cover_a_large_area(seed):
    corners = np.random.default_rng(seed).uniform(-30, 30, (8, 2))
    area = shapely.MultiPoint(corners).convex_hull
    boxes = shapely.box(*np.transpose(search_boxes(area)))
    assert len(boxes) > 4
    assert area.difference(shapely.union_all(boxes)).area < 1e-9
