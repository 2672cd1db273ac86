import gzip

import pytest

from headland.errors import InputError
from headland.stac import access
from tests.support.cli import headland
from tests.support.runs import assert_same_map, files_of
from tests.support.scenes import with_hrefs, write_items
from tests.support.server import SECRET, Fault

# Only read as text, to tell where an item came from.
ORIGIN = {"rel": "root", "href": "https://planetarycomputer.microsoft.com/api/stac/v1/"}


@pytest.fixture
def signed_catalog(site, server, tmp_path, monkeypatch):
    monkeypatch.setenv("PC_SDK_SAS_URL", f"{server.url}/token")
    monkeypatch.setattr(access, "_sas_tokens", {})
    items = with_hrefs(site.items, lambda href: server.url_of(site.folder / href))
    return write_items(tmp_path / "items.json", [item | {"links": [ORIGIN]} for item in items])


def assert_no_secret(folder, *results):
    for name, content in files_of(folder).items():
        content = gzip.decompress(content) if name.endswith("gz") else content
        assert SECRET.encode() not in content, name
    assert SECRET not in repr(results)


def test_one_token_serves_a_container(site, server, signed_catalog, tmp_path):
    server.set(token_uses=10_000)
    assert headland("map", *site.flags(tmp_path / "run", catalog=signed_catalog)).status == 0
    assert server.log()["tokens"] == 1


def test_tokens_that_expire_are_renewed_and_never_stored(site, server, signed_catalog, tmp_path):
    server.set(Fault("429", "/token/", times=1), token_uses=40)
    result = headland("map", *site.flags(tmp_path / "run", catalog=signed_catalog))
    assert result.status == 0, result
    assert server.log()["tokens"] > 1
    assert_no_secret(tmp_path / "run", result)
    headland("map", *site.flags(tmp_path / "plain"))
    assert_same_map(tmp_path / "run", tmp_path / "plain")


def test_a_token_is_renewed_once_however_many_reads_it_failed(server, signed_catalog):
    href = f"{server.url}/container/band.tif"
    first = access.signed(href, 10)
    renewed = {access.signed(href, 10, refused=first) for _ in range(5)}
    assert len(renewed) == 1
    assert first not in renewed


def test_a_token_service_that_is_down_is_not_taken_for_a_missing_file(
    site, server, signed_catalog, tmp_path
):
    server.set(Fault("503", "/token/"))
    result = headland("map", *site.flags(tmp_path / "run", catalog=signed_catalog, retries=0))
    assert result.status == 1
    assert "/token/" in result.err


def test_presigned_addresses_are_not_stored_and_are_fetched_again_to_resume(site, server, tmp_path):
    def attempt(token):
        items = with_hrefs(site.items, lambda h: f"{server.url_of(site.folder / h)}?sig={token}")
        path = write_items(tmp_path / "items.json", items)
        catalog = f"{server.url_of(path).replace('//', f'//user:{SECRET}@')}?key={token}"
        return headland("map", *site.flags(tmp_path / "run", catalog=catalog, retries=0))

    server.set(Fault("403", r"nir\.tif"))
    failed = attempt(f"{SECRET}old")
    assert failed.status == 1
    assert_no_secret(tmp_path / "run", failed)
    server.set()
    resumed = attempt(f"{SECRET}new")
    assert resumed.status == 0
    assert all(path.endswith(f"={SECRET}new") for path in server.log()["paths"])
    assert_no_secret(tmp_path / "run", resumed)


@pytest.mark.parametrize(
    ("href", "variable"),
    [
        ("s3://eodata/band.jp2", "CDSE_S3_ACCESS_KEY"),
        ("https://data.lpdaac.earthdatacloud.nasa.gov/band.tif", "EARTHDATA_TOKEN"),
        ("s3://usgs-landsat/band.tif", "AWS_REQUEST_PAYER"),
    ],
)
def test_a_missing_credential_is_named(href, variable):
    with pytest.raises(InputError, match=variable):
        access.gdal_credentials(href)


def test_a_credential_goes_only_to_its_own_provider(monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", SECRET)
    assert SECRET in access.gdal_credentials("https://a.earthdata.nasa.gov/b.tif").values()
    assert access.gdal_credentials("https://a.earthdata.nasa.gov.example/b.tif") == {}
    assert access.gdal_credentials("http://a.earthdata.nasa.gov/b.tif") == {}
