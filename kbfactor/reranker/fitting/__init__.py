"""Fitting the re-ranker's networks on facts that were hidden from them. It needs no Keras."""
