"""Recognising a sample that was cut down to its coordinates and labels.

Its strata were sampled at different rates. Taken for plain random points, it would be biased.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from headland.assess.points import Points
from headland.errors import InputError
from headland.runs.stored import StoredRun

KEY_SUFFIX = ".design.json"
_SAME_PLACE_DEGREES = 1e-5
# On a small map, other points fall on a few of a sample's pixels by chance.
_NEARLY_ALL = 0.9


def with_design_restored(points: Points, run: StoredRun) -> Points:
    """The points with their strata, if a key beside them or in the run folder lists them."""
    rows = points.rows
    if rows.empty or (rows.design != "").any() or (rows.stratum != "").any():
        return points
    for folder in (points.path.parent, Path(run.store.location).expanduser()):
        for path in sorted(folder.glob(f"*{KEY_SUFFIX}")):
            drawn = _drawn(path)
            gaps, nearest = KDTree(drawn[["lon", "lat"]]).query(rows[["lon", "lat"]])
            matched = gaps < _SAME_PLACE_DEGREES
            if matched.mean() >= _NEARLY_ALL:
                twins = drawn.iloc[nearest]
                restored = rows.assign(
                    **{c: np.where(matched, twins[c], "") for c in ("point", "stratum", "design")},
                    stratum_ha=np.where(matched, twins.stratum_ha, np.nan),
                )
                note = f"{points.path} has lost its strata; they were taken from {path}."
                return replace(points, rows=restored, warnings=[*points.warnings, note])
    return points


def _drawn(path: Path) -> pd.DataFrame:
    try:
        key = json.loads(path.read_bytes())
        hectares = {stratum["stratum"]: stratum["hectares"] for stratum in key["strata"]}
        drawn = pd.DataFrame(key["drawn"])[["point", "lon", "lat", "stratum"]]
        return drawn.assign(stratum_ha=drawn.stratum.map(hectares), design=key["design"].upper())
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{path} is damaged, or is not the key to a sample.") from None
