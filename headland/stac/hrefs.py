"""Addresses in catalogs: URLs, and paths on this machine."""

import os
from urllib.parse import urljoin, urlsplit, urlunsplit
from urllib.request import url2pathname


def is_remote(href: str) -> bool:
    return href.startswith(("http://", "https://", "s3://"))


def resolve(href: str, base: str) -> str:
    """`href` as a URL or an absolute path, where it was written in the document at `base`."""
    if is_remote(href):
        return href
    if href.startswith("file://"):
        if is_remote(base):
            raise ValueError(f"a catalog on a server may not name the local file {href}")
        return url2pathname(urlsplit(href).path)
    if "://" in href or href.startswith("/vsi"):
        raise ValueError(f"only http, https, s3 and file addresses are read, not {href}")
    if is_remote(base):
        return urljoin(base, href)
    return os.path.normpath(os.path.join(os.path.dirname(base), href))  # noqa: PTH118, PTH120


def without_secrets(href: str) -> str:
    """`href` as it may be stored: a URL loses its password and query."""
    if ("?" not in href and "@" not in href) or not is_remote(href):
        return href
    parts = urlsplit(href)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))
