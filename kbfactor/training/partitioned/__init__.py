"""Training in partitions, after PyTorch-BigGraph. docs/ray.md describes the method."""
