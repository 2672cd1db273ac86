"""From a job to a finished run: check, plan, map on Dask, resume."""
