"""Learning from node data. The pipeline calls `prepare`, and the re-ranker's fit calls `tower`."""
