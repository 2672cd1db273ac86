"""How a reference's points were chosen, and so what each of them stands for."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from headland.assess.estimators import FEWEST_IN_STRATUM, Strata
from headland.assess.legend import UNKNOWN
from headland.assess.points import Points
from headland.errors import InputError
from headland.runs.stored import StoredRun

SAMPLE_FORMAT = 1
_STAMP = re.compile(
    r"headland-sample/(\d+)(?:/seed=(\d+)/map=(\w+)/area=(\w+)/points=(\d+)/m2=(\d+)$)?"
)
# A spreadsheet saves what it shows, which may be few digits.
_ROUNDING = 0.002


@dataclass(frozen=True)
class Design:
    """Every row of a sample holds this as text, so no sorting or copying can part them."""

    seed: int
    map: str
    area: str
    points: int
    square_metres: int

    def __str__(self) -> str:
        return (
            f"headland-sample/{SAMPLE_FORMAT}/seed={self.seed}/map={self.map}/area={self.area}"
            f"/points={self.points}/m2={self.square_metres}"
        )


def design_of(points: Points) -> Design | None:
    """None unless `headland sample` drew these points."""
    stamps = points.rows.design.str.lower()
    stamps = stamps[stamps.str.startswith("headland-sample")].drop_duplicates()
    if stamps.empty:
        return None
    if len(stamps) > 1:
        raise InputError(
            f"{points.where(stamps.index[1])} has another design than the rows before it; "
            "keep each sample in its own file, and leave that column as it was."
        )
    found = _STAMP.match(stamps.iloc[0])
    if found and int(found[1]) > SAMPLE_FORMAT:
        raise InputError(
            f"{points.path} is a sample of format {found[1]}: it needs a newer Headland."
        )
    if not (found and found[2]):
        raise InputError(f"{points.where(stamps.index[0])} has a damaged design; restore it.")
    return Design(int(found[2]), found[3], found[4], int(found[5]), int(found[6]))


def by_hand(points: Points) -> np.ndarray:
    """Points that chance did not choose: those so marked, and rows added to a stratified sample."""
    rows = points.rows
    return (rows.hand_picked | ((rows.stratum == "") & (rows.stratum != "").any())).to_numpy()


def once_each(points: Points, rows: pd.DataFrame) -> pd.DataFrame:
    """Labelled rows, less the repeats of a place. Repeats must agree."""
    place = [rows.lon.round(6).to_numpy(), rows.lat.round(6).to_numpy()]
    groups = rows.label.groupby(place)
    if (differs := (groups.transform("first") != rows.label).to_numpy()).any():
        where = points.where(rows.index[differs][0])
        raise InputError(f"{where} repeats an earlier place with another label; keep one of them.")
    return rows[(groups.cumcount() == 0).to_numpy()]


def stated_strata(points: Points, usable: pd.DataFrame, run: StoredRun) -> Strata:
    """The strata that the file states, for the `usable` ones of its points."""
    drawn, design = points.rows[~by_hand(points)], design_of(points)
    if (drawn.stratum == "").all() or drawn.stratum_ha.isna().all():
        raise InputError(f"{points.path} needs its columns stratum and stratum_ha; restore them.")
    sizes = drawn.groupby("stratum").stratum_ha.median()
    for name, rows in drawn.groupby("stratum"):
        if (odd := ~np.isclose(rows.stratum_ha, sizes[name], _ROUNDING) | (sizes[name] <= 0)).any():
            raise InputError(
                f"{points.where(rows.index[odd][0])} has {rows.stratum_ha[odd].iloc[0]:g} as "
                f"stratum_ha, but each row of stratum {name} needs that stratum's hectares."
            )
    if design:
        if design.area != run.manifest.fingerprint["area"]:
            raise InputError(f"{points.path} was drawn for another area than this run's.")
        if not np.isclose(sizes.sum(), design.square_metres / 1e4, _ROUNDING):
            raise InputError(
                f"The strata in {points.path} add up to {sizes.sum():,.2f} ha, but were drawn from "
                f"{design.square_metres / 1e4:,.2f} ha; restore deleted rows and rounded numbers."
            )
    counts = usable.stratum.value_counts().reindex(sizes.index, fill_value=0)
    # A stratum of one pixel has one point, and that is all there is to know of it.
    needed = np.minimum(drawn.stratum.value_counts()[sizes.index], FEWEST_IN_STRATUM)
    if (short := sizes.index[counts < needed]).size:
        waiting = drawn[drawn.stratum.isin(short) & (drawn.label == UNKNOWN)]
        names = waiting.groupby("stratum").head(FEWEST_IN_STRATUM).point
        advice = f"label {', '.join(sorted(names)[:20])}" if names.any() else "draw a new sample"
        raise InputError(
            f"{points.path} has too few usable labels in stratum {', '.join(short[:10])}, and each "
            f"needs {FEWEST_IN_STRATUM}; {advice}."
        )
    return Strata(sizes.index.get_indexer(usable.stratum), sizes.to_numpy())
