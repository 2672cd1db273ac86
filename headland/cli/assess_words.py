"""The reports of `evaluate`, `sample`, `area` and `adapt`, as lines for a person."""

import shlex
from typing import Any

from headland.cli.messages import hectares

Report = dict[str, Any]

_SCORES = {
    "iou": "IoU",
    "f1": "F1",
    "users_accuracy": "User's accuracy",
    "producers_accuracy": "Producer's accuracy",
    "overall_accuracy": "Overall accuracy",
    "calibration_error": "Calibration error",
    "brier_score": "Brier score",
}
_WEIGHTINGS = {
    "area": "labelled pixels, each weighted by its ground area",
    "design": "points, each weighted by the area that it stands for",
    "equal": "points, all weighted alike",
}
_ESTIMATORS = {
    "olofsson": "Olofsson's estimator",
    "stehman": "Stehman's estimator, since their strata are not this map's classes",
}
_LEFT_OUT = {
    "unlabelled": "unlabelled",
    "deleted_or_moved": "deleted or moved",
    "outside": "outside the map",
    "unobserved": "on unobserved land",
    "repeated": "repeated",
    "hand_picked": "hand-picked",
    "learned_from": "that the model learned from",
}


def evaluation(report: Report) -> list[str]:
    intervals, gains = report["intervals"] or {}, report["refinement"]
    rows = [["", "Map", "Glance", "Map's 95% interval" if intervals else ""]]
    for key, name in _SCORES.items():
        interval = " to ".join(map(_score, intervals.get(key) or ()))
        rows.append([name, _score(report[key]), _score(report["glance"][key]), interval])
    lines = [f"Scored on {report['labels']:,} {_WEIGHTINGS[report['weighting']]}.", *_table(rows)]
    if gains["share_compared"]:
        gain = "" if gains["iou_gain"] is None else f" IoU changed by {gains['iou_gain']:+.3f}."
        lines.append(
            f"Where the glance had a clear view ({gains['share_compared']:.0%}), looking again put "
            f"{gains['share_corrected']:.1%} right and {gains['share_spoiled']:.1%} wrong.{gain}"
        )
    return lines


def sampling(design: Report) -> list[str]:
    *files, key = design["files"]
    return [
        f"Drew {design['points']:,} points in {len(design['strata']):,} strata. "
        f"Expect a 95% margin of about {design['expected_precision']:.0%} of the farmland.",
        f"Label {' or '.join(files)} from the top down, without looking at the map: in the column "
        "farmland, put 1 or 0, or nothing if you cannot tell.",
        f"The season is {' to '.join(design['season'])}. {design['farmland_means']}",
        f"Keep {key} from whoever labels: it tells what the map said.",
    ]


def area(report: Report) -> list[str]:
    mapped = (
        f"The map itself shows {hectares(report['mapped_farmland_ha'])} in "
        f"{hectares(report['area_ha'])}, with {hectares(report['unobserved_ha'])} unobserved."
    )
    if report["estimator"] == "count":
        counted = f"{hectares(report['farmland_ha'])} of {hectares(report['labelled_ha'])} labelled"
        return [f"The reference shows as farmland {counted}.", mapped, *_regions(report)]
    left_out = [f"{n:,} {_LEFT_OUT[why]}" for why, n in report["left_out"].items() if n]
    accuracies = [
        [_SCORES[key], _score(found["value"]), f"{found['low']:.3f} to {found['high']:.3f}"]
        for key, found in report["accuracy"].items()
        if found
    ]
    return [
        f"Farmland: {hectares(report['farmland_ha'])} (95% interval {_interval(report)}; "
        f"standard error {hectares(report['standard_error_ha'])}).",
        mapped,
        f"From {report['labels']:,} labels, by {_ESTIMATORS[report['estimator']]}.",
        *([f"Left out: {', '.join(left_out)}."] if left_out else []),
        *_table([["", "Map", "95% interval"], *accuracies]),
        *_regions(report),
    ]


def adaptation(report: Report) -> list[str]:
    before, after = report["before"], report["after"]
    rows = [[name, _score(before[key]), _score(after[key])] for key, name in _SCORES.items()]
    return [
        f"Learned from {report['labels']:,} labels, {report['farmland_labels']:,} of them "
        f"farmland. Scores are from {report['folds']} folds, each leaving out whole places.",
        *_table([["", "Before", "After"], *rows]),
        report["farmland_means"],
        f"Map again with --model {shlex.quote(report['model'])} and a new --out.",
    ]


def _regions(report: Report) -> list[str]:
    rows = [
        [
            " ".join(region["region"].split()),
            "too few labels" if region["farmland_ha"] is None else hectares(region["farmland_ha"]),
            _interval(region),
            hectares(region["mapped_farmland_ha"]),
            f"{region['labels']:,}" if "labels" in region else hectares(region["labelled_ha"]),
        ]
        for region in report["regions"]
    ]
    header = ["Region", "Farmland", "95% interval", "Mapped", "Labels"]
    return _table([header, *rows]) if rows else []


def _interval(figures: Report) -> str:
    return " to ".join(map(hectares, figures["interval_ha"] or ())).replace(" ha", "", 1) or "-"


def _score(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    ]
