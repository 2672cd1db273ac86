"""The simulated ground and sky. Spectra are textbook values, not measurements."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.ndimage import gaussian_filter, zoom
from scipy.spatial import KDTree

SHAPE = (512, 768)

# Reflectance in blue, green, red, nir, swir16 and swir22.
_SOIL = np.array([0.09, 0.13, 0.17, 0.24, 0.33, 0.28])
_CANOPY = np.array([0.025, 0.06, 0.03, 0.48, 0.18, 0.08])
_THATCH = np.array([0.06, 0.09, 0.11, 0.26, 0.31, 0.19])
_TREES = np.array([0.02, 0.04, 0.022, 0.28, 0.13, 0.055])
_WATER = np.array([0.04, 0.055, 0.04, 0.025, 0.012, 0.008])
_ROOFS = np.array([0.13, 0.14, 0.16, 0.19, 0.22, 0.2])
_CLOUD = np.array([0.62, 0.6, 0.6, 0.64, 0.5, 0.4])


class Cover(IntEnum):
    WINTER_CROP = 0
    SUMMER_CROP = 1
    PADDY = 2
    MEADOW = 3
    FOREST = 4
    LAKE = 5
    TOWN = 6


@dataclass(frozen=True)
class Landscape:
    cover: np.ndarray
    lateness: np.ndarray  # Days by which each field runs behind the calendar.
    tone: np.ndarray  # Lasting differences in brightness.

    @property
    def farmland(self) -> np.ndarray:
        return self.cover <= Cover.PADDY


def make_landscape(random: np.random.Generator) -> Landscape:
    rows, cols = np.indices(SHAPE)
    centres = random.uniform((0, 0), SHAPE, (330, 2))
    # The chessboard metric gives parcels straight edges.
    parcel = KDTree(centres).query(np.stack([rows, cols], axis=-1), p=np.inf)[1]
    kinds = [Cover.WINTER_CROP, Cover.SUMMER_CROP, Cover.MEADOW]
    covers = random.choice(kinds, len(centres), p=[0.34, 0.3, 0.36])
    covers[np.hypot(centres[:, 0] - 390, centres[:, 1] - 380) < 105] = Cover.PADDY
    cover = covers[parcel]
    ragged = 14 * _smooth_noise(random, 3)
    cover[(cols + ragged > 495) & (rows + ragged < 280)] = Cover.FOREST
    cover[np.hypot(rows - 400, (cols - 610) * 0.75) + ragged / 2 < 85] = Cover.LAKE
    cover[np.maximum(np.abs(rows - 120), np.abs(cols - 170)) + ragged / 2 < 55] = Cover.TOWN
    tone = random.normal(1, 0.05, len(centres))[parcel] * (cover < Cover.FOREST) + (
        cover >= Cover.FOREST
    )
    tone += random.normal(0, 1, SHAPE) * np.where(cover == Cover.TOWN, 0.2, 0.02)
    return Landscape(cover, random.normal(0, 8, len(centres))[parcel], tone.clip(0.4))


def photograph(
    land: Landscape, day_of_year: int, cloudiness: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Reflectance [band, row, column] and scene classes, as Sentinel-2 would give them."""
    day = day_of_year - land.lateness

    def growing(start: int, end: int) -> np.ndarray:
        return np.clip(np.minimum(day - start, end - day) / 35, 0, 1)

    ground = np.empty((*SHAPE, len(_SOIL)), np.float32)
    flooded = ((day > 110) & (day < 215))[..., None]
    for cover, bare, green, share in (
        (Cover.WINTER_CROP, _SOIL, _CANOPY, growing(50, 195)),
        (Cover.SUMMER_CROP, _SOIL, _CANOPY, growing(140, 280)),
        (Cover.PADDY, np.where(flooded, _WATER, _SOIL), _CANOPY, growing(175, 290)),
        (Cover.MEADOW, _THATCH, _CANOPY, 0.6 + 0.25 * growing(70, 300)),
        (Cover.FOREST, _TREES * 0.85, _TREES, growing(100, 300)),
        (Cover.LAKE, _WATER, _WATER, growing(0, 0)),
        (Cover.TOWN, _ROOFS, _TREES, 0.15 * growing(100, 300)),
    ):
        here = land.cover == cover
        start = np.broadcast_to(bare, ground.shape)[here]
        ground[here] = start + (green - start) * share[here, None]
    ground *= land.tone[..., None]

    sky = _smooth_noise(random, 5)
    cloud = sky > np.quantile(sky, 1 - cloudiness)
    shadow = np.roll(cloud, (-12, -8), (0, 1)) & ~cloud
    ground[shadow] *= 0.4
    ground[cloud] = _CLOUD * (0.8 + 0.08 * sky[cloud, None])
    classes = np.select([cloud, shadow, ground[..., 3] < 0.06], [9, 3, 6], 4)
    return np.moveaxis(ground, -1, 0), classes.astype(np.uint8)


def _smooth_noise(random: np.random.Generator, sigma: float) -> np.ndarray:
    coarse = gaussian_filter(random.normal(size=(SHAPE[0] // 8, SHAPE[1] // 8)), sigma)
    return zoom(coarse / coarse.std(), 8, order=1)
