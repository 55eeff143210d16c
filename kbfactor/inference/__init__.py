"""Answering questions from a finished run, without Keras."""
