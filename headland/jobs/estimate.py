"""What a job would cost, from its plan and one scene's headers."""

from dataclasses import dataclass

import shapely
from dask.system import CPU_COUNT

from headland.engine.layout import CHUNK
from headland.jobs.area import square_km
from headland.jobs.job import Job
from headland.jobs.pieces import SceneIndex
from headland.jobs.plan import Order, Plan, check_job, make_plan, network_of
from headland.runs.zone import Cell, Zone
from headland.stac.reader import Reader

# From `benchmarks.speed` on one core of an AMD EPYC, for a million pixels of one date.
_SECONDS_A_MEGAPIXEL = 0.11
_START_SECONDS = 5
# Previews and masks, in full dates.
_SURVEY_DATES = 0.2


@dataclass(frozen=True)
class ZoneEstimate:
    crs: str
    resolution: float
    rows: int
    columns: int
    blocks: int


@dataclass(frozen=True)
class Estimate:
    season: tuple[str, str]
    area_km2: float
    zones: list[ZoneEstimate]
    blocks: int
    scenes: int
    dates_available: int
    bands: tuple[str, ...]
    dates_per_tile: float
    expected_bytes: int
    all_dates_bytes: int
    workers: int
    expected_seconds: int
    warnings: list[str]


def estimate(job: Job) -> Estimate:
    order = check_job(job)
    plan = make_plan(job, order.search)
    index = SceneIndex(plan.scenes)
    cells = [(zone, cell) for zone in plan.layout.zones for cell in zone.cells()]
    # Pixels, and pixels times dates: those that the job would read, and all that are on offer.
    pixels = reading = offered = 0.0
    for zone, cell in cells:
        size = sum(block.size for block in cell.blocks.values())
        dates = index.dates_over(zone, cell.rect)
        pixels, offered = pixels + size, offered + size * dates
        reading += size * min(dates, order.settings.budget(dates))
    price = _bytes_a_pixel(order, plan, index, cells)
    blocks = sum(len(cell.blocks) for _, cell in cells)
    workers = job.workers or CPU_COUNT
    return Estimate(
        season=(str(order.days[0]), str(order.days[1])),
        area_km2=round(square_km(order.area), 2),
        zones=[_describe(zone, cells) for zone in plan.layout.zones],
        blocks=blocks,
        scenes=len(plan.scenes),
        dates_available=len({scene.day for scene in plan.scenes}),
        bands=plan.layout.bands,
        dates_per_tile=round(reading / pixels, 1),
        expected_bytes=round(price * (reading + _SURVEY_DATES * pixels)),
        all_dates_bytes=round(price * offered),
        workers=workers,
        expected_seconds=round(
            _START_SECONDS + reading / 1e6 * _SECONDS_A_MEGAPIXEL / min(workers, blocks)
        ),
        warnings=plan.warnings,
    )


def _describe(zone: Zone, cells: list[tuple[Zone, Cell]]) -> ZoneEstimate:
    blocks = sum(len(cell.blocks) for owner, cell in cells if owner is zone)
    return ZoneEstimate(zone.crs, zone.transform[0], *zone.shape, blocks)


def _bytes_a_pixel(
    order: Order, plan: Plan, index: SceneIndex, cells: list[tuple[Zone, Cell]]
) -> float:
    """What the clearest scene charges for one chunk. A small area pays for whole source blocks."""
    for zone, cell in sorted(cells, key=lambda entry: -entry[1].rect.size):
        chunk = max(cell.rect.cut(CHUNK, cell.anchor), key=lambda rect: rect.size)
        scenes = index.piece(zone, cell, chunk, shapely.Polygon()).scenes
        for scene in sorted(scenes[:10], key=lambda scene: scene.cloud_cover or 0):
            with Reader([scene], network_of(order.job, plan.scenes)) as reader:
                if cost := reader.cost(scene.day, zone.grid[chunk.slices()]):
                    return cost / chunk.size
    return 0
