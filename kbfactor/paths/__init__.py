"""Rules, the paths that they rest on, and the ranker that weighs them."""
