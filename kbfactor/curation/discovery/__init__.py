"""Searching a whole knowledge base for its likeliest missing facts. Start at `discoverer`."""
