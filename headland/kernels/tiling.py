"""Moving pixels between a source's grid, a window, and the tiles within it."""

import numpy as np

from headland.kernels.jit import kernel


@kernel
def resample(source: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """`source[np.ix_(rows, cols)]`, quick where rows repeat, as for a 20 m band at 10 m."""
    out = np.empty((rows.size, cols.size), source.dtype)
    for y in range(rows.size):
        line = out[y]
        if y > 0 and rows[y] == rows[y - 1]:
            above = out[y - 1]
            for x in range(cols.size):
                line[x] = above[x]
        else:
            source_line = source[rows[y]]
            for x in range(cols.size):
                line[x] = source_line[np.uint32(cols[x])]
    return out


@kernel
def select_pixels(
    wanted: np.ndarray, clear: np.ndarray, top: int, left: int
) -> tuple[np.ndarray, np.ndarray]:
    """Flat indices, in a tile and in the window around it, of pixels both wanted and clear."""
    height, width = wanted.shape
    in_tile = np.empty(wanted.size, np.uint32)
    in_window = np.empty(wanted.size, np.uint32)
    count = np.uint64(0)
    for y in range(height):
        wanted_line, clear_line = wanted[y], clear[top + y, left : left + width]
        line_start = (top + y) * clear.shape[1] + left
        for x in range(width):
            # Write always and advance sometimes: a branch here would be mispredicted.
            in_tile[count] = y * width + x
            in_window[count] = line_start + x
            count += np.uint64((wanted_line[x] != 0) & (clear_line[x] != 0))
    return in_tile[:count], in_window[:count]


@kernel
def coarse_sums(values: np.ndarray, step: int, top: int, left: int) -> np.ndarray:
    """Sums over squares of `step` pixels; the first starts `top`, `left` before the array."""
    height, width = values.shape
    sums = np.zeros((-(-(top + height) // step), -(-(left + width) // step)), np.float32)
    columns = np.empty(width, np.float32)
    for row in range(sums.shape[0]):
        columns[:] = 0
        for y in range(max(row * step - top, 0), min((row + 1) * step - top, height)):
            line = values[y]
            for x in range(width):
                columns[x] += line[x]
        for col in range(sums.shape[1]):
            for x in range(max(col * step - left, 0), min((col + 1) * step - left, width)):
                sums[row, col] += columns[x]
    return sums
