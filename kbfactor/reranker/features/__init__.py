"""The kinds of evidence that the re-ranker uses, one to a file.

To add a kind, write a file with a `FEATURES` group, a `SOURCE` of candidates or both, and name them
below. Saved runs are not affected: each one stores the names that it was fitted with.
"""

from kbfactor.reranker.features import (
    attributes,
    constants,
    counts,
    expected_counts,
    known_scores,
    other_candidates,
    page_rank,
    paths,
    range_fit,
    text,
    vectors,
    wording,
)

FEATURE_GROUPS = [
    counts.FEATURES,
    paths.FEATURES,
    constants.FEATURES,
    vectors.FEATURES,
    range_fit.FEATURES,
    known_scores.FEATURES,
    page_rank.FEATURES,
    expected_counts.FEATURES,
    other_candidates.FEATURES,
    text.FEATURES,
    attributes.FEATURES,
    wording.FEATURES,
]
SOURCES = [
    paths.SOURCE,
    constants.SOURCE,
    counts.SOURCE,
    vectors.SOURCE,
    vectors.SOURCE_IN_RANGE,
    range_fit.SOURCE,
    *text.SOURCES,
    attributes.SOURCE,
    wording.SOURCE,
]
