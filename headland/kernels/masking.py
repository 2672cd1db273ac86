"""From digital numbers and quality masks to clear reflectance."""

import numpy as np

from headland.kernels.jit import kernel

NO_DATA, CLOUDED, CLEAR = 0, 1, 2


@kernel
def classify_mask(mask: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Look each mask value up in `states`. A value past the table is no data."""
    out = np.empty(mask.shape, np.uint8)
    values, flat = mask.reshape(-1), out.reshape(-1)
    for i in range(values.size):
        value = np.uint64(values[i])
        flat[i] = states[value] if value < states.size else NO_DATA
    return out


@kernel
def drop_nodata(band: np.ndarray, nodata: float, state: np.ndarray) -> None:
    """Mark as no data, in `state`, the pixels whose raw value is `nodata` or not finite."""
    values, flat = band.reshape(-1), state.reshape(-1)
    missing = np.float32(nodata)
    for i in range(values.size):
        value = np.float32(values[i])
        flat[i] = flat[i] if (value != missing) & (np.abs(value) < np.inf) else NO_DATA


@kernel
def gather_reflectance(
    raw: np.ndarray, pixels: np.ndarray, scene: np.ndarray, scale: np.ndarray, offset: np.ndarray
) -> np.ndarray:
    """Reflectance [band, pixel] from `raw` [band, all pixels], scaled as each pixel's scene says.

    `scene` numbers the scenes from 1; `scale` and `offset` are [scene, band].
    """
    out = np.empty((raw.shape[0], pixels.size), np.float32)
    numbers = np.empty(pixels.size, raw.dtype)
    for band in range(raw.shape[0]):
        values, line = raw[band], out[band]
        for i in range(pixels.size):  # Gathered first, so that the arithmetic is vector code.
            numbers[i] = values[pixels[i]]
        if scale.shape[0] == 1:
            gain, shift = scale[0, band], offset[0, band]
            for i in range(pixels.size):
                line[i] = np.float32(numbers[i]) * gain + shift
        else:
            for i in range(pixels.size):
                k = scene[pixels[i]] - 1
                line[i] = np.float32(numbers[i]) * scale[k, band] + offset[k, band]
    return out
