"""The Keras callbacks that stop, time, show and save a fit."""
