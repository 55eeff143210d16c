"""Deciding the statistical type of each column. Start at `inference`."""
