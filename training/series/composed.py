"""Years composed from real spectra by agronomic rules.

The tables hold no paddy, ponds, double crops or tropical pasture, so rules stand in for them.
Times are fractions of a year. Arrays broadcast to [sample, step, band].
"""

from collections.abc import Callable

import numpy as np

from training.series.surfaces import Surfaces
from training.series.tables import STEPS, Years

TIME = (np.arange(STEPS, dtype=np.float32) / STEPS)[None, :, None]
# Leaves hide the ground sooner in the bands that they absorb than in the near infrared.
EXTINCTION = np.array([1.3, 1.3, 1.3, 0.8, 1.1, 1.2], dtype=np.float32)
HUMUS = np.array([0.6, 0.75, 0.9, 1.0, 1.0, 1.0], dtype=np.float32)

Share = np.ndarray | float


def mix(below: np.ndarray, above: np.ndarray, share: Share) -> np.ndarray:
    return below + (above - below) * share


def grow(ground: np.ndarray, leaves: np.ndarray, cover: np.ndarray) -> np.ndarray:
    return mix(leaves, ground, (1 - cover.clip(0, 0.999)) ** EXTINCTION)


def spell(start: Share, length: Share, rise: Share, fall: Share) -> np.ndarray:
    """A part of the year: 0 outside it, 1 inside, with ramps of the given lengths."""
    since = (TIME - start) % 1
    return np.minimum(since / rise, (length - since) / fall).clip(0, 1)


class Composer:
    """One method per kind of land, each returning `count` years of it."""

    def __init__(self, surfaces: Surfaces, count: int, rng: np.random.Generator) -> None:
        self.surfaces, self.count, self.rng = surfaces, count, rng

    def surface(self, name: str) -> np.ndarray:
        return self.surfaces(name, self.count)

    def between(self, low: float, high: float, steps: int = 1) -> np.ndarray:
        return self.rng.uniform(low, high, (self.count, steps, 1)).astype(np.float32)

    def chance(self, share: float, steps: int = 1) -> np.ndarray:
        return (self.between(0, 1, steps) < share).astype(np.float32)

    def rained_on(self, ground: np.ndarray, darkest: float) -> np.ndarray:
        return ground * (1 - self.between(0, 1 - darkest) * self.between(0, 1, STEPS) ** 2)

    def soil(self) -> np.ndarray:
        # Black earths and vertisols are darker and greyer than the tables' soils.
        return self.surface("soil") * (1 - HUMUS * self.chance(0.35) * self.between(0.2, 0.65))

    def water(self) -> np.ndarray:
        silt = self.between(0, 1) ** 2 * self.between(0.2, 0.5, STEPS)
        murk = self.surface("soil") * np.array([1.3, 1.5, 1.1, 0.4, 0.05, 0.04], np.float32)
        return mix(self.surface("water"), murk, silt)

    def sown(self, harvests: int, length: np.ndarray, flooded: bool = False) -> np.ndarray:
        """Bare, green, ripe, stubble and bare again, once for each harvest."""
        ground = self.rained_on(self.soil(), 0.55)
        untilled = self.chance(0.3) * self.between(0.4, 1)
        ground = mix(ground, self.surface("stubble") * self.between(1, 1.4), untilled)
        weeds = self.between(0, 1) ** 2 * (0.2 + 0.4 * untilled) * self.between(0.3, 1, STEPS)
        year = grow(ground, self.surface("grass"), weeds)
        for harvest in range(harvests):
            start = harvest * (length + self.between(0.1, 1) * (1 / harvests - length))
            straw = spell(start + length - 0.12, self.between(0.14, 0.35), 0.05, 0.1)
            year = mix(year, self.surface("stubble"), straw * self.between(0.3, 1))
            if flooded:
                early = self.between(0.05, 0.6 / harvests - 0.1)  # some lie flooded all winter
                flood = spell(start - early, early + 0.6 * length, 0.02, 0.05)
                year = mix(year, self.water(), flood * self.between(0.55, 1.2).clip(0, 1))
            cover = spell(start, length, self.between(0.08, 0.2), self.between(0.04, 0.13))
            vigour = 1 - 0.5 * self.between(0, 1) ** 2
            year = grow(year, self.surface("crop"), cover * vigour)
        return year

    def summer_crop(self) -> np.ndarray:
        return self.sown(1, self.between(0.28, 0.55))

    def long_crop(self) -> np.ndarray:
        """Winter cereals, cane, or a crop that follows a cover crop."""
        return self.sown(1, self.between(0.55, 0.85))

    def double_crop(self) -> np.ndarray:
        return self.sown(2, self.between(0.28, 0.47))

    def single_paddy(self) -> np.ndarray:
        return self.sown(1, self.between(0.3, 0.45), flooded=True)

    def double_paddy(self) -> np.ndarray:
        return self.sown(2, self.between(0.27, 0.4), flooded=True)

    def triple_paddy(self) -> np.ndarray:
        return self.sown(3, self.between(0.25, 0.3), flooded=True)

    def meadow(self) -> np.ndarray:
        """Mown or grazed. It browns in drought or frost, but its thatch never bares the soil."""
        cuts = self.chance(0.15, STEPS) * self.between(0, 0.5)
        dormant = spell(0, self.between(0.15, 0.6), 0.1, 0.08) * self.between(0, 0.95)
        cover = self.between(0.7, 1) * (1 - cuts) * (1 - dormant)
        thatch = mix(self.surface("dry_grass"), self.surface("stubble"), self.between(0, 1))
        sward = mix(self.surface("grass"), self.surface("crop"), self.between(0, 1))
        return grow(thatch, sward, cover) * self.between(0.9, 1.25)

    def rangeland(self) -> np.ndarray:
        """Steppe and savanna: one flush with the rains, a slow drying, sometimes a fire."""
        ground = mix(self.surface("dry_grass"), self.surface("desert"), self.between(0, 1) ** 2)
        burn = spell(self.between(0.7, 0.9), 0.25, 0.02, 0.2) * self.chance(0.15)
        ground = self.rained_on(ground, 0.8) * (1 - 0.55 * burn)
        flush = spell(0, self.between(0.45, 0.85), self.between(0.1, 0.2), self.between(0.2, 0.4))
        leaves = mix(self.surface("grass"), self.surface("tree"), self.between(0, 1))
        year = grow(ground, leaves, flush * self.between(0.1, 0.85))
        return grow(year, self.surface("tree"), 0.5 * self.between(0, 1) ** 2)

    def wasteland(self) -> np.ndarray:
        """Stony or overgrazed ground, where short rains raise a thin cover of annual weeds."""
        flush = spell(0, self.between(0.3, 0.6), self.between(0.08, 0.2), self.between(0.1, 0.3))
        ground = mix(self.surface("desert"), self.surface("dry_grass"), self.between(0, 0.5))
        ground = ground * (1 - flush * self.between(0, 0.35))
        leaves = mix(self.surface("grass"), self.surface("tree"), self.between(0, 1))
        return grow(ground, leaves, flush * self.between(0.1, 0.7))

    def evergreen(self) -> np.ndarray:
        leaves = mix(self.surface("tree"), self.surface("crop"), 0.7 * self.between(0, 1) ** 3)
        return mix(leaves, self.surface("tree"), spell(0, 1, 0.5, 0.5) * self.between(0, 0.6))

    def deciduous(self) -> np.ndarray:
        """Leafless woods show litter, darkened by the shadows of their own branches."""
        litter = self.surface("dry_grass") * self.between(0.45, 0.85)
        floor = grow(litter, self.surface("tree"), self.between(0.05, 0.45))
        leaves = mix(self.surface("tree"), self.surface("crop"), self.between(0, 0.7))
        return grow(floor, leaves, spell(0, self.between(0.5, 0.8), 0.08, self.between(0.1, 0.3)))

    def orchard(self) -> np.ndarray:
        sward = self.between(0, 0.7) * (1 - spell(0.2, 0.5, 0.15, 0.15) * self.between(0, 1))
        alleys = grow(self.rained_on(self.soil(), 0.7), self.surface("grass"), sward)
        in_leaf = np.maximum(spell(0, 0.7, 0.15, 0.15), self.chance(0.4))
        return grow(alleys * 0.85, self.surface("tree"), in_leaf * self.between(0.15, 0.6))

    def wetland(self) -> np.ndarray:
        reeds = mix(self.surface("grass"), self.surface("tree"), self.between(0.3, 1))
        green = np.maximum(spell(0, 0.75, 0.2, 0.25), self.between(0.2, 1))
        year = grow(self.surface("dry_grass") * 0.7, reeds, green * self.between(0.5, 0.95))
        tide = spell(self.between(0, 1), 0.7, 0.25, 0.25) * self.between(0, 0.5)
        return mix(year, self.water(), self.between(0, 0.4) + tide)

    def lake(self) -> np.ndarray:
        return self.water()

    def pond(self) -> np.ndarray:
        """Ponds and reservoir shores dry out and bloom, but never close a canopy."""
        drained = spell(0, self.between(0.1, 0.6), 0.05, 0.05) * self.between(0, 1)
        year = mix(self.water(), self.rained_on(self.soil(), 0.5), drained)
        return mix(year, self.surface("grass"), self.between(0, 0.35) * self.between(0, 1, STEPS))

    def desert(self) -> np.ndarray:
        return self.rained_on(self.surface("desert"), 0.75) * self.between(0.6, 1.25)

    def town(self) -> np.ndarray:
        roofs = self.surface("built")
        roofs = mix(roofs, roofs.mean(axis=2, keepdims=True), self.between(0, 0.9))
        gardens = mix(self.meadow(), self.deciduous(), self.between(0, 1))
        # Scenes are misregistered by part of a pixel, which shifts the share of garden.
        shift = self.between(0, 0.3) * self.between(-1, 1, STEPS)
        share = (self.between(-0.3, 0.85) + shift).clip(0, 1)
        year = mix(roofs * self.between(0.4, 1.4), gardens, share)
        # Buildings cast longer shadows as the sun sinks.
        return year * (1 - spell(0.55, 0.6, 0.25, 0.25) * self.between(0, 0.65))


# Each kind's share of the composed years.
FARMLAND: dict[Callable[[Composer], np.ndarray], float] = {
    Composer.summer_crop: 0.13,
    Composer.long_crop: 0.07,
    Composer.double_crop: 0.13,
    Composer.single_paddy: 0.025,
    Composer.double_paddy: 0.025,
    Composer.triple_paddy: 0.02,
}
OTHER_LAND: dict[Callable[[Composer], np.ndarray], float] = {
    Composer.meadow: 0.12,
    Composer.rangeland: 0.1,
    Composer.wasteland: 0.05,
    Composer.evergreen: 0.06,
    Composer.deciduous: 0.05,
    Composer.orchard: 0.03,
    Composer.wetland: 0.03,
    Composer.lake: 0.03,
    Composer.pond: 0.03,
    Composer.desert: 0.02,
    Composer.town: 0.08,
}


def composed_years(surfaces: Surfaces, count: int, rng: np.random.Generator) -> Years:
    parts = []
    for farmland, kinds in ((1, FARMLAND), (0, OTHER_LAND)):
        for kind, share in kinds.items():
            spectra = kind(Composer(surfaces, round(count * share), rng))
            parts.append(Years(spectra, np.full(len(spectra), farmland)))
    return Years.join(parts)
