"""Users' own ground truth: scoring a run, sampling it, estimating hectares, adapting its model."""
