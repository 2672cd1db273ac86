"""Choosing dates by the cloud masks and the calendar alone."""

from collections.abc import Sequence
from datetime import date

import numpy as np

# A date half a slot away from its ideal day must be this much clearer to be preferred.
_LATENESS_COST = 0.2


def day_numbers(days: Sequence[date]) -> np.ndarray:
    return np.array([day.toordinal() for day in days], np.float32)


def spread(days: Sequence[date], clear_share: np.ndarray, count: int) -> list[int]:
    """Up to `count` clear dates, evenly spread over those with a view, the middle first."""
    usable = np.flatnonzero(clear_share > 0)
    if not usable.size:
        return []
    numbers = day_numbers(days)[usable]
    quality = (clear_share[usable] / clear_share.max()) ** 2
    slot = (numbers[-1] - numbers[0] + 1) / count
    ideals = numbers[0] + slot * (np.arange(count) + 0.5)
    chosen: list[int] = []
    for ideal in sorted(ideals, key=lambda day: abs(day - ideals.mean()))[: usable.size]:
        slots_away = np.abs(numbers - ideal) / slot
        score = quality - _LATENESS_COST * (2 * slots_away) ** 2
        score[chosen] = -np.inf
        chosen.append(int(score.argmax()))
    return [int(usable[index]) for index in chosen]
