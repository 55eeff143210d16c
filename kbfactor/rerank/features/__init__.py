"""The kinds of evidence that the re-ranker uses, one to a file.

To add a kind, write a file with a `FEATURES` group, a `SOURCE` of candidates or both, and name them
below. Saved runs are not affected: each one stores the names that it was fitted with.
"""

from kbfactor.rerank.features import (
    attributes,
    constants,
    counts,
    expected_counts,
    nearness,
    own_scores,
    paths,
    range_fit,
    rivals,
    text,
    vectors,
)

FEATURE_GROUPS = [
    counts.FEATURES,
    paths.FEATURES,
    constants.FEATURES,
    vectors.FEATURES,
    range_fit.FEATURES,
    own_scores.FEATURES,
    nearness.FEATURES,
    expected_counts.FEATURES,
    rivals.FEATURES,
    text.FEATURES,
    attributes.FEATURES,
]
SOURCES = [
    paths.SOURCE,
    constants.SOURCE,
    counts.SOURCE,
    vectors.SOURCE,
    range_fit.SOURCE,
    *text.SOURCES,
    attributes.SOURCE,
]
