"""The `fast` preset: a softmax over sampled entities, with settings that follow from the data."""
