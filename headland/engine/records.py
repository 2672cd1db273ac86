"""What the loop hands back: each tile's pixels, and the steps that led to them."""

import datetime
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from headland.engine.layout import Rect

NODATA = 255

Query = Literal["glance", "temporal", "spatial", "none"]
Outcome = Literal["settled", "budget_spent", "not_worth_cost", "dates_exhausted", "unobserved"]


@dataclass(frozen=True)
class Region:
    """Connected pixels in doubt for one cause: their count, and their box in the zone's grid."""

    pixels: int
    top: int
    left: int
    height: int
    width: int


@dataclass(frozen=True)
class Step:
    """One entry of a tile's log. Gains are in doubt: a coin-toss pixel holds 1, a sure one 0."""

    query: Query
    reason: str
    cause: str | None = None  # Of the largest region in doubt before this step.
    region: Region | None = None
    regions: int = 0
    pixels_in_doubt: int = 0
    date: datetime.date | None = None
    scene: str | None = None  # The ids of the scenes whose bands were read, joined by "+".
    saw: str | None = None
    expected_gain: float | None = None
    realised_gain: float = 0.0
    bytes: int = 0
    pixels_fused: int = 0
    pixels_changed: int = 0


@dataclass(frozen=True)
class TileResult:
    rect: Rect
    outcome: Outcome
    steps: list[Step]
    pixels: int  # Inside the area.
    probability: np.ndarray  # 0 to 100, or NODATA. Farmland is 50 and over.
    glance: np.ndarray  # The same, after the glance.
    looks: np.ndarray
    sights: list[np.ndarray]  # A `Sight` for each pixel, for each step but the last.

    @property
    def dates(self) -> int:
        return sum(step.scene is not None for step in self.steps)


@dataclass
class BlockResult:
    tiles: list[TileResult] = field(default_factory=list)
    # A sample of the observations that were fused, and those of them that are new to the model.
    sampled: int = 0
    strange: int = 0


def as_percent(log_odds: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """Probability in percent, rounded so that 50 and over is exactly what is called farmland."""
    percent = (50.5 + 50 * np.tanh(log_odds * np.float32(0.5))).astype(np.uint8)
    percent -= (percent == 50) & (log_odds <= 0)
    return percent | (looks == 0).view(np.uint8) * np.uint8(NODATA)


def as_classes(percent: np.ndarray) -> np.ndarray:
    """1 for farmland, 0 for other land, NODATA where `percent` is."""
    return (percent >= 50).view(np.uint8) | (percent == NODATA).view(np.uint8) * np.uint8(NODATA)
