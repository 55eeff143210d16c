"""Training in partitions, after PyTorch-BigGraph."""
