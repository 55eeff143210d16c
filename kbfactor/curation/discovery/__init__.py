"""`discover`: the likeliest missing facts of a whole knowledge base. Start at `finder`."""
