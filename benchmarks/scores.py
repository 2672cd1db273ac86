"""Scoring a map against a place's labels, and running the product to get one."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import headland
from benchmarks.places import UNKNOWN, Place
from headland.runs.stored import StoredRun

_NDVI_RANGE = 0.45
_CALIBRATION_BINS = 10
_SQUARE = 16  # Pixels. Neighbours err together, so sites are resampled in squares.


@dataclass(frozen=True)
class Mapped:
    percent: np.ndarray  # 255 where nothing was seen; scored as not farmland.
    dates: float
    bytes_read: float
    glance: np.ndarray | None = None
    looks: np.ndarray | None = None


def run_product(place: Place, work: Path, **options: Any) -> Mapped:
    out = work / "run"
    shutil.rmtree(out, ignore_errors=True)
    where = {"aoi": place.aoi, "season": place.season, "catalog": place.catalog, "out": out}
    summary = headland.run(headland.Job(**where, **options)).summary
    run = StoredRun.open(out)
    zone = run.layout.zones[0]
    percent, glance, looks = (
        run.read(layer, zone, zone.rect) for layer in ("probability", "glance_probability", "looks")
    )
    return Mapped(percent, summary["dates_per_tile"], summary["bytes_read"], glance, looks)


def ndvi_range_rule(place: Place) -> np.ndarray:
    """The one-line rule, on every clear date."""
    where = {"aoi": place.aoi, "season": place.season, "catalog": place.catalog}
    red, nir = headland.open_cube(**where, bands=["red", "nir"]).to_numpy().swapaxes(0, 1)
    ndvi = (nir - red) / np.where(nir + red == 0, np.nan, nir + red)
    return np.where(np.fmax.reduce(ndvi) - np.fmin.reduce(ndvi) > _NDVI_RANGE, 100, 0)


def label_weights(place: Place, seed: int) -> np.ndarray:
    """How often each pixel counts. A table was drawn by its seed; a site is resampled here."""
    weights = (place.truth != UNKNOWN).astype(float)
    if place.points is not None or seed == 0:
        return weights
    rows, cols = (-(-size // _SQUARE) for size in weights.shape)
    draws = np.random.default_rng(seed).multinomial(
        rows * cols, [1 / (rows * cols)] * (rows * cols)
    )
    counts = draws.reshape(rows, cols).repeat(_SQUARE, 0).repeat(_SQUARE, 1)
    return weights * counts[: weights.shape[0], : weights.shape[1]]


def score(mapped: Mapped, truth: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    seen, actual = mapped.percent != 255, truth == 1
    called = seen & (mapped.percent >= 50)
    both, either = weights[called & actual].sum(), weights[called | actual].sum()
    chance = mapped.percent[seen] / 100
    bins = np.minimum(chance * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    gaps = np.bincount(bins, weights[seen] * (chance - actual[seen]))
    scores = {
        "iou": both / max(either, 1),
        "f1": 2 * both / max(both + either, 1),
        "calibration": np.abs(gaps).sum() / weights[seen].sum(),
        "called": weights[called].sum() / weights.sum(),
        "dates": mapped.dates,
        "mb": mapped.bytes_read / 1e6,
    }
    if mapped.glance is not None and mapped.looks is not None:
        glanced = mapped.glance != 255
        wrong, asked_again = glanced & ((mapped.glance >= 50) != actual), mapped.looks > 1
        scores["errors_flagged"] = weights[wrong & asked_again].sum() / max(weights[wrong].sum(), 1)
        scores["flagged"] = weights[glanced & asked_again].sum() / max(weights[glanced].sum(), 1)
    return scores
