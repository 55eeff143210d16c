"""The public functions above `Run`: `train`, `Training`, `compare`, `predict` and `discover`."""
