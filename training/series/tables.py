"""The labelled tables, each sample laid out as one year of evenly spaced spectra."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

BANDS = ("blue", "green", "red", "nir", "swir16", "swir22")
BLUE, GREEN, RED, NIR, SWIR16, SWIR22 = range(6)
TABLES = ("worldcereal", "africa", "lesotho", "rwanda", "alaska", "flux-towers")
STEPS = 24  # half months


@dataclass(frozen=True)
class Years:
    """Labelled years. A year is a circle: nothing marks where the calendar starts."""

    spectra: np.ndarray  # [sample, step, band]
    farmland: np.ndarray  # [sample], 1 or 0

    def __len__(self) -> int:
        return len(self.farmland)

    def take(self, rows: np.ndarray) -> "Years":
        return Years(self.spectra[rows], self.farmland[rows])

    @staticmethod
    def join(parts: list["Years"]) -> "Years":
        return Years(
            np.concatenate([part.spectra for part in parts], dtype=np.float32),
            np.concatenate([part.farmland for part in parts], dtype=np.float32),
        )


def ndvi(spectra: np.ndarray) -> np.ndarray:
    nir, red = spectra[..., NIR], spectra[..., RED]
    return (nir - red) / (nir + red + 1e-6)


def read_looks(folder: Path) -> pd.DataFrame:
    """One row per sample and date, from every table, without the samples of unclear class."""
    looks = pd.concat(
        [pd.read_parquet(folder / f"{name}.parquet").assign(table=name) for name in TABLES],
        ignore_index=True,
    )
    # Orchards and vineyards are not farmland here. Rwanda's perennials are mixed plots.
    looks.loc[looks.label == "perennial_crop", "farmland"] = 0
    looks = looks[looks.farmland >= 0].dropna(subset=list(BANDS))
    return looks.sort_values(["table", "sample_id", "date"], ignore_index=True)


def observed_years(looks: pd.DataFrame, rng: np.random.Generator) -> Years:
    """Each sample's year, filled with the look nearest in the calendar to each step."""
    years = []
    steps = np.arange(STEPS)[:, None] / STEPS
    time = (looks.date - looks.date.min()).dt.days.to_numpy() / 365.25
    spectra, farmland = looks[list(BANDS)].to_numpy(np.float32), looks.farmland.to_numpy()
    samples = list(looks.groupby("sample_id").indices.values())
    for rows in samples:
        spare = np.ptp(time[rows]) - 1
        # A series of up to 18 months is cut to twelve; a sparse one of many years is folded.
        if 0 < spare < 0.5:
            since = time[rows] - time[rows[0]] - rng.uniform(0.3, 1) * spare
            inside = (since >= 0) & (since < 1)
            rows = rows[inside] if inside.any() else rows
        apart = np.abs((time[rows] - steps + 0.5) % 1 - 0.5)
        years.append(spectra[rows[apart.argmin(axis=1)]])
    return Years(np.stack(years), farmland[[rows[0] for rows in samples]])


def unfolded_years(looks: pd.DataFrame, rng: np.random.Generator) -> Years:
    """Years composed from two half-year composites, with the swing that compositing hid."""
    halves = looks[list(BANDS)].to_numpy(np.float32).reshape(-1, 2, len(BANDS))
    first, second = np.log(halves.clip(0.004)).transpose(1, 0, 2)[:, :, None]
    wave = np.cos(2 * np.pi * np.arange(STEPS) / STEPS)[:, None]
    swing = rng.uniform(1, 1.8, (len(halves), 1, 1))
    spectra = np.exp((first + second) / 2 + swing * wave * (first - second) / 2)
    return Years(spectra.astype(np.float32), looks.farmland.to_numpy()[::2])
