"""The Gibbs samplers of the type-inference paper: GLTM, GLFM and their nesting, in `nlfm`.

In each, a cell is a function of a pseudo-observation: a hidden Gaussian number whose mean is the
row's features times the column's weights. A sweep updates every hidden quantity once.
"""
