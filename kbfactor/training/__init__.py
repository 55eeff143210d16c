"""Fitting models with Keras. `pipeline` runs the stages in order, and `fit` trains embeddings."""
