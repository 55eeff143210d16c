"""Running TensorFlow without graphs, for tests of arithmetic.

Tracing and compiling a tiny model's step takes several times as long as running it eagerly.
test_keras_contract.py and the tests against NumPy run each step as the graph that users get.
"""

import warnings
from contextlib import contextmanager

import tensorflow as tf


@contextmanager
def eagerly():
    """A `with` block or a decorator."""
    tf.config.run_functions_eagerly(True)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Even though")  # that `tf.data` still runs as a graph
            yield
    finally:
        tf.config.run_functions_eagerly(False)
