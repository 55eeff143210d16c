"""The likeliest missing facts of a whole knowledge base."""
