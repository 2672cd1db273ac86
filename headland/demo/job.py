from pathlib import Path

from headland.demo.catalog import YEAR, write_catalog
from headland.errors import InputError
from headland.jobs.job import Job


def demo_job(out: Path) -> Job:
    """The demo's job, with its imagery in `out/simulated`."""
    imagery = out / "simulated"
    if not (imagery / "catalog.json").exists():
        if out.is_file() or (out.is_dir() and set(out.iterdir()) - {imagery}):
            raise InputError(f"{out} already holds something else; choose another --out.")
        write_catalog(imagery)
    return Job(aoi=imagery / "aoi.geojson", season=YEAR, catalog=imagery, out=out)
