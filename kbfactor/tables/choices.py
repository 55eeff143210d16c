"""The types and methods that a user can name.

They are kept apart from the models so that `--help` can list them without importing those.
"""

CONTINUOUS = ("real", "positive", "interval")
LEVELLED = ("ordinal", "categorical", "binary")
TYPES = (*CONTINUOUS, "count", *LEVELLED, "skipped")
TYPE_METHODS = ("auto", "nlfm", "gltm")
IMPUTE_METHODS = ("auto", "glfm", "nlfm")
