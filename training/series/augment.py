"""From a clean year to what the engine would see of it: a few looks, some of them spoiled."""

import numpy as np

from training.series.tables import STEPS

CLOUD = np.array([0.5, 0.52, 0.55, 0.62, 0.65, 0.55], dtype=np.float32)
ICE = np.array([0.15, 0.1, 0.05, 0.0, -0.35, -0.3], dtype=np.float32)
SNOW = np.array([0.85, 0.85, 0.83, 0.75, 0.08, 0.07], dtype=np.float32)
# Aerosols scatter, and the sky lights shadows, most in the blue.
HAZE = np.array([1.0, 0.8, 0.65, 0.45, 0.2, 0.12], dtype=np.float32)
SHADE = np.array([0.6, 0.75, 0.85, 1.0, 1.05, 1.05], dtype=np.float32)
# Log gains from Sentinel-2 to Landsat, whose bands and atmospheric correction differ.
LANDSAT = np.array([-0.3, -0.05, 0.0, 0.03, 0.08, -0.12], dtype=np.float32)


def pick_looks(years: np.ndarray, looks: int, rng: np.random.Generator) -> np.ndarray:
    """`looks` spectra of each year, spread over all of it or over a part."""
    count = len(years)
    # Short seasons, monsoons and dark winters all leave a part of the year unseen.
    span = np.where(rng.random((count, 1)) < 0.6, 1, rng.uniform(0.45, 1, (count, 1)))
    jitter = rng.uniform(0, 1.5, (count, 1)) * rng.uniform(-0.5, 0.5, (count, looks))
    time = rng.random((count, 1)) + span * (np.arange(looks) + jitter) / looks
    step = (time * STEPS).astype(int)
    rows = np.arange(count)[:, None]
    seen = years[rows, step % STEPS]
    # A composite blends neighbouring dates.
    blended = rng.random(count) < 0.2
    for shift in (-1, 1):
        seen[blended] += years[rows[blended], (step[blended] + shift) % STEPS]
    seen[blended] /= 3
    return seen


def spoil(seen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add the differences between sensors and days, and what cloud masks miss."""
    count, looks, bands = seen.shape

    def normal(spread: float, *shape: int) -> np.ndarray:
        return spread * rng.standard_normal(shape, dtype=np.float32)

    def uniform(*shape: int) -> np.ndarray:
        return rng.random(shape, dtype=np.float32)

    def sometimes(rate: np.ndarray) -> np.ndarray:
        """A strength from 0 to 1 on that share of the looks, and 0 on the rest."""
        return (1 - uniform(count, looks, 1) / (rate + 1e-6)).clip(0)

    sensor = normal(0.08, count, 1, 1) + normal(0.04, count, 1, bands)
    sensor += LANDSAT * 1.4 * uniform(count, 1, 1) * (uniform(count, 1, 1) < 0.3)
    day = uniform(count, 1, 1) * (normal(0.1, count, looks, 1) + normal(0.04, *seen.shape))
    seen = seen * np.exp(sensor + day)
    dirt = uniform(count, 1, 1) * (uniform(count, 1, 1) < 0.7)
    if looks > 36:  # Too many for composites, and single scenes are never all clean.
        dirt = 0.3 + dirt
    aerosol = normal(0.008, count, 1, 1) + dirt * normal(0.012, count, looks, 1)
    seen += HAZE * (aerosol + 0.1 * sometimes(0.25 * dirt) ** 2)
    # Under a low sun the land is dimmer, and the atmosphere is often over-corrected.
    low_sun = sometimes(0.5 * dirt)
    seen = seen * (1 - 0.35 * low_sun) - HAZE * 0.03 * low_sun * uniform(count, 1, 1)
    # Ice cloud is darker in the SWIR than water cloud, and moving cloud has coloured fringes.
    cloud = (CLOUD + ICE * uniform(count, looks, 1)) * (1 + normal(0.12, *seen.shape))
    seen += (cloud - seen) * 0.8 * sometimes(0.15 * dirt) ** 2
    seen *= 1 - 0.75 * SHADE * sometimes(0.08 * dirt)
    seen += (SNOW - seen) * sometimes(0.2 * (uniform(count, 1, 1) < 0.06).astype(np.float32))
    # Now and then a look shows other land altogether, so a long series never rests on one look.
    return np.where(uniform(count, looks, 1) < 0.03 * dirt, np.roll(seen, 1, axis=0), seen)


def pick_bands(count: int, rng: np.random.Generator) -> np.ndarray:
    """Which bands each sample has, as [sample, band]: all six, five or four."""
    bands = rng.choice([6, 5, 4], (count, 1), p=[0.6, 0.1, 0.3])
    return (np.arange(6) < bands).astype(np.float32)
