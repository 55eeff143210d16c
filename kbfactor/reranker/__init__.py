"""Re-ranking: a shortlist of candidates for each query, ordered by a small network.

1. Each *candidate source* votes for entities, and `candidates` blends the votes into a *prior*.
2. `shortlists` keeps the entities with the highest prior, and each *feature group* describes them.
3. `network` turns those features into scores.

The rest of the package uses `reranker`, which does all three, and `weights`, which a run saves.
"""
