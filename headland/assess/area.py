"""Hectares of farmland from a labelled sample, with the map's errors taken out."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from headland.assess.covers import Cover
from headland.assess.estimators import Estimate, Strata, Z, accuracies
from headland.assess.ground import blocks_of, open_finished
from headland.assess.legend import UNKNOWN, Legend
from headland.assess.points import Points
from headland.assess.recognition import with_design_restored
from headland.assess.reference import read_reference
from headland.assess.regions import Regions
from headland.assess.strata import FARMLAND, UNOBSERVED, Census, take_census
from headland.assess.weighing import weigh
from headland.errors import InputError
from headland.runs.stored import StoredRun

REPORT_FORMAT = 1
_FEWEST_IN_REGION, _FEW_IN_REGION = 2, 30


def area(
    location: str | os.PathLike[str], path: Path, legend: Legend, regions: Regions | None = None
) -> dict[str, Any]:
    run = open_finished(location)
    reference = read_reference(path, legend)
    census = take_census(run, regions)
    report = {"format_version": REPORT_FORMAT, **_mapped(census.hectares.sum(axis=0))}
    if isinstance(reference, Points):
        return report | _estimated(run, with_design_restored(reference, run), census, regions)
    return report | _counted(run, reference, census, regions)


def _estimated(
    run: StoredRun, points: Points, census: Census, regions: Regions | None
) -> dict[str, Any]:
    sample = weigh(run, points, census)
    rows, strata, warnings = sample.rows, sample.strata, list(sample.warnings)
    true, mapped = (rows.label == 1).to_numpy(), rows.probability.between(50, 100).to_numpy()
    if true.all() or not true.any():
        warnings.append(
            f"Every usable label is {'farmland' if true.any() else 'other land'}; check that none "
            "was left blank that means the opposite, because a blank is unknown."
        )
    scores = accuracies(strata, mapped, true)
    by_region = []
    if regions:
        codes = regions.of(run, rows)
        for code in np.flatnonzero(census.pixels.any(axis=1)):
            found = _in_region(strata, census.hectares[code], codes == code, mapped, true)
            by_region.append({"region": regions.names[code], **found})
        if few := [entry["region"] for entry in by_region if entry["labels"] < _FEW_IN_REGION]:
            warnings.append(
                f"Regions with fewer than {_FEW_IN_REGION} labels: {', '.join(few[:8])}"
                f"{' and more' if few[8:] else ''}. `headland sample --by` gives each enough."
            )
    return {
        **_figures(strata.total(true), strata.hectares.sum()),
        "estimator": "stehman" if sample.map_changed else "olofsson",
        "probability_sample": sample.by_chance,
        "labels": len(rows),
        "left_out": sample.left_out,
        "accuracy": {name: score and asdict(score) for name, score in scores.items()},
        "error_matrix_ha": {
            f"mapped_{on_map}_is_{in_truth}": float(strata.weights[said & was].sum())
            for on_map, said in (("farmland", mapped), ("other", ~mapped))
            for in_truth, was in (("farmland", true), ("other", ~true))
        },
        "regions": by_region,
        "warnings": warnings,
    }


def _in_region(
    strata: Strata, hectares: np.ndarray, within: np.ndarray, mapped: np.ndarray, true: np.ndarray
) -> dict[str, Any]:
    own = np.isin(strata.of_point, strata.of_point[within])
    own_ha = strata.weights[own].sum()
    estimate, estimator = None, None
    if np.array_equal(own, within) and np.isclose(own_ha, hectares.sum(), rtol=1e-3):
        estimate, estimator = strata.total(true & within, within), "stratified"
    elif within.sum() >= _FEWEST_IN_REGION:
        # How many points fall in the region is then itself a matter of chance. Sampling only the
        # map's errors, not the farmland, keeps most of that chance out of the estimate.
        error = (true.astype(int) - mapped) * within
        estimate, estimator = (
            strata.corrected(hectares[FARMLAND].sum(), mapped, error),
            "difference",
        )
    facts = {"estimator": estimator, "labels": int(within.sum())}
    return _mapped(hectares) | _figures(estimate, hectares.sum()) | facts


def _counted(
    run: StoredRun, cover: Cover, census: Census, regions: Regions | None
) -> dict[str, Any]:
    """A raster or polygons have no sampling error to state: their own hectares are counted."""
    sums = np.zeros((len(census.hectares), 2))
    for block in blocks_of(run):
        labels = cover.labels(block.grid)
        known = block.inside & (labels != UNKNOWN)
        codes = regions.on(block)[known].astype(int) if regions else 0
        sums += np.bincount(2 * codes + labels[known], block.hectares[known], sums.size).reshape(
            -1, 2
        )
    if not sums.any():
        raise InputError(f"{cover.path} has no label on the map; check its place and its CRS.")

    def counted(hectares: np.ndarray) -> dict[str, Any]:
        found = {"farmland_ha": float(hectares[1]), "labelled_ha": float(hectares.sum())}
        return _figures(None, 0) | found | {"estimator": "count"}

    warning = (
        f"{cover.path} is no probability sample, so there is no estimate and no interval: this is "
        f"its own farmland on the {sums.sum() / census.hectares.sum():.0%} of the area that it "
        "labels. `headland sample` draws one."
    )
    return counted(sums.sum(axis=0)) | {
        "probability_sample": False,
        "regions": [
            {"region": name, **_mapped(hectares), **counted(labelled)}
            for name, hectares, labelled in zip(regions.names, census.hectares, sums, strict=True)
            if hectares.any()
        ]
        if regions
        else [],
        "warnings": [*cover.warnings, warning],
    }


def _mapped(hectares: np.ndarray) -> dict[str, Any]:
    return {
        "area_ha": float(hectares.sum()),
        "mapped_farmland_ha": float(hectares[FARMLAND].sum()),
        "unobserved_ha": float(hectares[UNOBSERVED].sum()),
    }


def _figures(estimate: Estimate | None, most: float) -> dict[str, Any]:
    if estimate is None:
        return dict.fromkeys(
            ("farmland_ha", "interval_ha", "standard_error_ha", "normal_margin_ha")
        )
    value, low, high = np.clip([estimate.value, estimate.low, estimate.high], 0, most).tolist()
    return {
        "farmland_ha": value,
        "interval_ha": [low, high],
        "standard_error_ha": estimate.standard_error,
        "normal_margin_ha": Z * estimate.standard_error,
    }
