"""The samplers of the type-inference paper: `gltm`, `glfm`, and `nlfm`, which nests the two."""
