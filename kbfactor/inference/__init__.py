"""Answering questions from a finished run. Nothing here imports Keras.

`state.RunState` is what a run holds, and `context.Context` prepares it for answering. `questions`
then serves `predict` and `score`, `discovery` serves `discover`, and `exporting` serves `export`.
"""
