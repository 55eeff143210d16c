"""Types and missing values of a table's columns. Nothing here imports TensorFlow."""
