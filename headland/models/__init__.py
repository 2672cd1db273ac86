"""Model folders: a STAC MLM card and its ONNX files. Nothing here needs a geospatial library."""

import os

# ONNX Runtime reads this once, on import. Every import of it goes through this package.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
