"""Compiled loops on NumPy arrays, which make training faster and change no result.

`lists/` is the step of the paper's recipes, and `softmax_step.py` that of `fast`. `draws.py` draws
negatives. Nothing here imports Keras, so a worker of a partitioned fit stays small.
"""
