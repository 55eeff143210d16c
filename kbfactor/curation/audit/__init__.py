"""`audit`: the stated facts that are most likely to be wrong. Start at `finder`."""
