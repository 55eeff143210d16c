"""The CPU kernels of the paper's training step. Only `backend` calls them."""
