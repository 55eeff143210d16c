"""The built-in scoring functions in NumPy, so that answering needs no Keras.

`tensor` and `pairs` each mirror some layers of `models.scorers`, and a test holds every form
equal to its layer. The rest of the package uses `model.ArrayModel`, which sums them.
"""
