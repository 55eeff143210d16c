"""The CPU kernels for a list of negatives for each triple, as the paper's two recipes have.

`step.py` is the whole training step of the built-in models. `products.py` and `entries.py` have its
heavy loops, which also serve a plugin from within TensorFlow's graph.
"""
