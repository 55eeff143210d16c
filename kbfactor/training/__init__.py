"""Fitting models with Keras.

`pipeline.py` runs the stages in order: `settle.py` decides the settings, `fit.py` trains the
embeddings, and `reranker/` trains what ranks after them. `tuned_model.py` is the paper's model with
quicker steps, among which `steps.py` chooses. `sampled_softmax.py` is the objective of `fast`.
"""
