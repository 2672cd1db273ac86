"""Trains the default series model. Run `python -m training.series --help`."""
