"""What workers do. A task carries all that it needs, and hands back bytes for the run to store."""

from dataclasses import dataclass

import numpy as np

from headland.engine import ALGORITHM_VERSION
from headland.engine.layout import Piece
from headland.engine.loop import map_block
from headland.engine.settings import Settings
from headland.engine.survey import Survey, survey_cell
from headland.errors import HeadlandError, redact
from headland.kernels.tiling import coarse_sums
from headland.models.folder import ModelFiles
from headland.models.series import load_model
from headland.runs.blocks import encode_block
from headland.runs.frozen import encode_survey
from headland.runs.manifest import Tally
from headland.stac.network import Network
from headland.stac.reader import Reader


@dataclass(frozen=True)
class Failure:
    reason: str


@dataclass(frozen=True)
class Task:
    """A cell to survey or, with its cell's survey, a block to map."""

    zone: str
    piece: Piece
    survey: Survey | None
    model: ModelFiles
    bands: tuple[str, ...]
    settings: Settings
    network: Network
    algorithm_version: int


def perform(task: Task) -> bytes | tuple[bytes, Tally] | Failure:
    """Failures come back as values: Dask would log a traceback, tokens and all."""
    if task.algorithm_version != ALGORITHM_VERSION:
        return Failure("A worker has another version of Headland than this job.")
    try:
        model = load_model(task.model, task.bands)
        with Reader(task.piece.scenes, task.network) as reader:
            if task.survey is None:
                return encode_survey(survey_cell(task.piece, reader, model, task.settings))
            result = map_block(task.piece, task.survey, reader, model, task.settings)
        return encode_block(result, task.zone, task.piece.grid)
    except HeadlandError as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(redact(f"{type(error).__name__}: {error}"))


def warm_up(model: ModelFiles, bands: tuple[str, ...]) -> None:
    """Load the libraries and the model, so that start-up is timed apart from the blocks."""
    load_model(model, bands)
    coarse_sums(np.zeros((1, 1), np.float32), 1, 0, 0)
