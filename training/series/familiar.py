"""A coarse outline of the spectra that the model learned from."""

from typing import Any

import numpy as np
from sklearn.cluster import KMeans

from training.series.augment import pick_looks
from training.series.tables import BANDS, Years

CENTRES = 64
RADIUS = 0.07


def familiar_spectra(years: Years, rng: np.random.Generator) -> dict[str, Any]:
    """Centres of unspoiled looks, in the four bands that every catalog has."""
    drawn = years.take(rng.integers(len(years), size=30_000))
    spectra = pick_looks(drawn.spectra, 1, rng)[:, 0, :4].astype(np.float64)
    clusters = KMeans(CENTRES, n_init=1, random_state=int(rng.integers(2**31))).fit(spectra)
    centres = sorted(clusters.cluster_centers_.round(3).tolist())
    return {"bands": list(BANDS[:4]), "centres": centres, "radius": RADIUS}
