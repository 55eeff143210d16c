"""Types and missing values of a table's columns. Nothing here imports TensorFlow.

`inference` is `table types`, and `impute` is `table impute`. Both read the table with `reading`.
The method `auto` is in `auto` and `imputers`, and the paper's samplers are in `models`.
"""
