"""The first paper in Keras: its layers, losses, negatives, AdaGrad and unit norms."""
