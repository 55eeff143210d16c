"""The tables that `predict` and `score` give. The rest of the package calls `tables`."""
