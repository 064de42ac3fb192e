"""Measurements, run from the repository's root as `python -m benchmarks.NAME`. docs/benchmarks.md lists them."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
