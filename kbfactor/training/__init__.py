"""Settings, negatives, AdaGrad, and the callbacks around `Model.fit`."""
