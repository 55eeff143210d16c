"""Re-ranking: a shortlist of candidates for each query, ordered by a small network."""
