"""What the re-ranker knows about a candidate, one group of features to a file."""
