"""How much doubt each date is expected to remove."""

import numpy as np

from headland.kernels.jit import kernel


@kernel
def expected_gains(
    clear: np.ndarray,
    doubt: np.ndarray,
    likeness: np.ndarray,
    worth: np.ndarray,
    fused: np.ndarray,
) -> np.ndarray:
    """For each date, the doubt that it should remove by standing in for the key dates.

    `clear` [date, place] is the chance of a clear view, `doubt` [place] what there is to remove,
    `likeness` [date, key] how well a date stands in for a key, and `worth` [key] the share of
    doubt that a key removes. What the dates in `fused` already showed of a key counts no more.
    """
    gains = np.zeros(clear.shape[0], np.float32)
    covered = np.zeros((worth.size, doubt.size), np.float32)
    for key in range(worth.size):
        for date in fused:
            for place in range(doubt.size):
                shown = likeness[date, key] * clear[date, place]
                covered[key, place] = max(covered[key, place], shown)
    share = np.empty(doubt.size, np.float32)
    for date in range(clear.shape[0]):
        share[:] = 0
        for key in range(worth.size):
            like, key_worth, done = likeness[date, key], worth[key], covered[key]
            for place in range(doubt.size):
                share[place] += key_worth * max(like - done[place], np.float32(0))
        total = np.float32(0)
        for place in range(doubt.size):
            total += share[place] * doubt[place] * clear[date, place]
        gains[date] = total
    return gains
