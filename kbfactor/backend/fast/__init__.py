"""The training step of the `fast` preset, which touches only the rows of its batch."""
