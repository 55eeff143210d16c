"""`duplicates`: pairs of entities that are likely one. Start at `finder`."""
