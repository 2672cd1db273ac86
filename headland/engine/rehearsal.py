"""Trying the loop on coarse previews of many dates, before any is read in full.

The answer from all previews stands in for the truth. It ranks the dates, and it audits the
pixels that the loop would settle early.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from headland.engine.triage import SETTLED_AT
from headland.kernels.fusion import pool
from headland.models.series import Evidence, SeriesModel
from headland.stac.reader import Observation

_SAMPLE = 2048
# A key date is worth at least this share of the doubt: previews blur what it would tell apart.
_LEAST_WORTH = 0.1
# Margins that an audit tries in turn. At the last, no pixel settles before the budget is spent.
MARGINS = (SETTLED_AT, 4.0, np.inf)
# An answer from all previews overturns a verdict only if it is at least this firm itself.
_FIRM = 0.85


class Rehearsal:
    def __init__(
        self, model: SeriesModel, previews: dict[int, Observation], inside: np.ndarray
    ) -> None:
        self._model, self._previews, self._inside = model, previews, inside.reshape(-1)
        *_, self._answer = self._replay(previews)

    def rank(self, glance: int, count: int) -> list[tuple[int, float]]:
        """The glance, then the dates that in turn leave fewest expected errors, and their worth."""
        places = np.flatnonzero(self._answer)
        if places.size > _SAMPLE:
            places = np.sort(np.random.default_rng(0).choice(places, _SAMPLE, replace=False))
        target = _probability(self._answer[places])
        looks = {day: self._features(preview, places) for day, preview in self._previews.items()}
        state = np.zeros((places.size, self._model.pooled_width), np.float32)
        log_odds = np.zeros(places.size, np.float32)

        def trial(day: int) -> tuple[float, int, np.ndarray, np.ndarray]:
            new_state, new_log_odds = state.copy(), log_odds.copy()
            clear, features = looks[day]
            if clear.size:
                new_log_odds[clear] = self._model.decide(pool(new_state, clear, features))
            # Rewards being sure and right. Squared error, which only rewards being near the
            # answer, scored about 0.05 IoU lower on the development sets.
            chance = _probability(new_log_odds)
            error = float(np.sum(chance * (1 - target) + (1 - chance) * target))
            return error, day, new_state, new_log_odds

        ranking: list[tuple[int, float]] = []
        while looks and len(ranking) < count:
            doubt = _doubt(log_odds)
            trials = map(trial, looks if ranking else [glance])
            _, day, state, log_odds = min(trials, key=lambda outcome: outcome[:2])
            ranking.append((day, max(1 - _doubt(log_odds) / max(doubt, 1e-6), _LEAST_WORTH)))
            del looks[day]
        return ranking

    def overturned(self, days: list[int]) -> np.ndarray:
        """[margin, place]: where stopping early on `days`, at that margin, is wrong."""
        verdicts = np.zeros((len(MARGINS), self._inside.size), np.float32)
        margins = np.array(MARGINS)[:, None]
        for log_odds in self._replay(days[:-1]):
            verdicts = np.where((verdicts == 0) & (np.abs(log_odds) >= margins), log_odds, verdicts)
        return (verdicts * self._answer < 0) & (np.abs(self._answer) >= _FIRM)

    def _replay(self, days: Iterable[int]) -> Iterator[np.ndarray]:
        evidence = Evidence(self._model, self._inside.size)
        for day in days:
            preview = self._previews[day]
            places = np.flatnonzero(self._inside & (preview.scene.reshape(-1) > 0))
            if places.size:
                places = places.astype(np.uint32)
                evidence.feed(places, preview.reflectance(places), preview.day)
            yield evidence.log_odds

    def _features(self, preview: Observation, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        clear = np.flatnonzero(preview.scene.reshape(-1)[places]).astype(np.uint32)
        if not clear.size:
            return clear, np.empty(0)
        reflectance = preview.reflectance(places[clear].astype(np.uint32))
        return clear, self._model.encode(reflectance, preview.day)


def _probability(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def _doubt(log_odds: np.ndarray) -> float:
    return float(np.sum(1 - np.abs(np.tanh(log_odds / 2))))
