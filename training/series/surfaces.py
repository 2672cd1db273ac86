"""Spectra of plain surfaces, picked from the training tables by class and by colour."""

import numpy as np
import pandas as pd

from training.series.tables import BANDS, ndvi


class Surfaces:
    """Draws real spectra of a named surface, for composing years from."""

    def __init__(self, looks: pd.DataFrame, rng: np.random.Generator) -> None:
        spectra = looks[list(BANDS)].to_numpy(np.float32)
        blue, green, red, nir, swir16, swir22 = spectra.T
        greenness = ndvi(spectra)
        tillage = (swir16 - swir22) / (swir16 + swir22 + 1e-6)  # dead plants absorb at 2.2 µm
        clean = (spectra.min(axis=1) > 0.002) & (blue < 0.2)
        earthy = (blue < 0.75 * red) & (swir16 > 0.9 * nir) & (nir > 0.08)
        crop = looks.farmland.to_numpy() == 1
        grass = looks.label.isin(["grassland", "herbaceous", "GRA"]).to_numpy()
        tree = looks.label.isin(["forest", "trees", "ENF", "DBF"]).to_numpy()
        wild = looks.label.isin(["noncrop", "shrubland", "SH-SA"]).to_numpy()
        picks = {
            "soil": crop & earthy & (greenness < 0.25) & (tillage < 0.12),
            "stubble": crop & earthy & (greenness < 0.36) & (tillage > 0.17),
            "crop": crop & (greenness > 0.8) & (nir > 0.33),
            "grass": grass & (greenness > 0.72) & (nir > 0.27),
            "dry_grass": (grass | wild) & earthy & (greenness < 0.38) & (tillage > 0.13),
            "tree": (tree | wild) & (greenness > 0.74) & (nir > 0.17) & (nir < 0.4),
            "desert": ~crop & earthy & (greenness < 0.17),
            "water": ~crop & (green > nir) & (swir16 < 0.06),
            "built": looks.label.isin(["urban", "built"]).to_numpy() & (greenness < 0.3),
        }
        self._rng = rng
        self._spectra = {name: spectra[pick & clean] for name, pick in picks.items()}
        # The largest table would otherwise supply nearly every spectrum.
        self._weights = {
            name: looks[pick & clean].groupby("table").table.transform("size").to_numpy() ** -0.6
            for name, pick in picks.items()
        }

    def __call__(self, name: str, count: int) -> np.ndarray:
        """Spectra shaped [count, 1, band], so that they broadcast over a year."""
        weights = self._weights[name]
        rows = self._rng.choice(len(weights), count, p=weights / weights.sum())
        return self._spectra[name][rows, None]
