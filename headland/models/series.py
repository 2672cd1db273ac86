"""Series models: encode each look at a pixel, pool the looks, and let a head decide."""

from datetime import date
from functools import lru_cache

import numpy as np
import onnxruntime

from headland.errors import InputError
from headland.kernels.fusion import scatter
from headland.kernels.pooling import pool
from headland.models.folder import ModelFiles

# Pixels in one ONNX call, so that its arrays stay in cache. Half as many was 9% slower.
BATCH = 8192


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Cores go to blocks. One thread also keeps sums in one order, so maps repeat exactly.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class SeriesModel:
    """Runs a model on the bands that a job's scenes have. Safe to share between threads."""

    def __init__(self, files: ModelFiles, bands: tuple[str, ...]) -> None:
        self.card = files.card
        self.bands = bands
        self._present = np.array([[band in bands] for band in self.card.bands], np.float32)
        try:
            self._encoder, self._head = open_session(files.encoder), open_session(files.head)
            features = self.encode(np.full((len(bands), 2), 0.1, np.float32), date(2020, 6, 1))
            self.pooled_width = 2 * features.shape[1] + 1
            trial = self.decide(np.ones((2, self.pooled_width), np.float32))
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            reason = str(error).splitlines()[0]
            raise InputError(f"The model {self.card.name} does not run: {reason}") from None
        if trial.shape != (2,) or not np.isfinite(trial).all():
            raise InputError(f"The model {self.card.name} must give one finite logit a pixel.")

    def encode(self, reflectance: np.ndarray, day: date) -> np.ndarray:
        """Features [pixel, feature] of one date's reflectance [band, pixel]."""
        if len(reflectance) < len(self._present):
            padded = np.zeros((len(self._present), reflectance.shape[1]), np.float32)
            padded[self._present[:, 0] > 0] = reflectance
            reflectance = padded
        season = np.array([[day.timetuple().tm_yday / 365.25]], np.float32)
        inputs = {"reflectance": reflectance, "present": self._present, "day": season}
        return self._encoder.run(["features"], inputs)[0]

    def decide(self, pooled: np.ndarray) -> np.ndarray:
        """Log-odds of farmland for each row of pooled features."""
        return self._head.run(["logit"], {"pooled": pooled})[0].reshape(-1)


class Evidence:
    """What a model has been shown of some pixels: feed it looks, and read `log_odds`."""

    def __init__(self, model: SeriesModel, size: int) -> None:
        self._model = model
        self.pooled = np.zeros((size, model.pooled_width), np.float32)
        self.log_odds = np.zeros(size, np.float32)

    def feed(self, pixels: np.ndarray, reflectance: np.ndarray, day: date) -> None:
        for start in range(0, pixels.size, BATCH):
            batch = pixels[start : start + BATCH]
            features = self._model.encode(reflectance[:, start : start + BATCH], day)
            scatter(self._model.decide(pool(self.pooled, batch, features)), batch, self.log_odds)


@lru_cache(maxsize=2)
def load_model(files: ModelFiles, bands: tuple[str, ...]) -> SeriesModel:
    """The model's sessions, made once in each process. `bands` follow the card's order."""
    return SeriesModel(files, bands)
