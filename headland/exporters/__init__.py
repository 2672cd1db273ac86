"""The files that users open, derived from a stored run. All are written as streams."""
