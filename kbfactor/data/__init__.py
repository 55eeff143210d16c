"""From files and frames to ids: reading, splits, statistics and the named data sets."""
