"""The kinds of evidence that the re-ranker uses, one to a file.

To add a kind, write a file with a `FEATURES` group, a `SOURCE` of candidates or both, and name them
below. Saved runs are not affected: each one stores the names that it was fitted with.
"""

from kbfactor.rerank.features import constants, counts, paths, range_fit, vectors

FEATURE_GROUPS = [
    counts.FEATURES,
    paths.FEATURES,
    constants.FEATURES,
    vectors.FEATURES,
    range_fit.FEATURES,
]
SOURCES = [paths.SOURCE, constants.SOURCE, counts.SOURCE, vectors.SOURCE, range_fit.SOURCE]
