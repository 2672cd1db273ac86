"""A small simulated landscape, written as a real catalog, for the real pipeline to map."""
