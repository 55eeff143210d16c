"""Fitting the re-ranker's network. Start with `fitting.Trainer`."""
