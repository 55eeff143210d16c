"""Filling the empty cells of a table. Start at `impute`."""
