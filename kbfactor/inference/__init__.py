"""A finished run's answers. Nothing here imports Keras.

A `predictor.Predictor` prepares a stored run for questions. `answers` then serves `predict` and
`score`, `evaluation` serves `evaluate`, and `exporting` serves `export`. `instant` builds a run
from data alone.
"""
