"""The compiled step of `fast`, on NumPy arrays. It imports no Keras, so a worker stays small."""
