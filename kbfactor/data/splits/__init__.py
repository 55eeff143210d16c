"""Holding facts out of training: a first split, an updated one, and a split saved as files."""
