"""The public functions that make or compare runs: `train`, `Training` and `compare`."""
