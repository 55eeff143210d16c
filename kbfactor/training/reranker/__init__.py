"""Fitting the re-ranker's network. The pipeline calls `fitting` and `remap_ids`."""
