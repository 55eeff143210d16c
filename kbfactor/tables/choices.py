"""The names that a user can choose, apart from the code so that `--help` can list them at once."""

CONTINUOUS = ("real", "positive", "interval")
LEVELLED = ("ordinal", "categorical", "binary")
TYPES = (*CONTINUOUS, "count", *LEVELLED, "skipped")
TYPE_METHODS = ("auto", "nlfm", "gltm")
IMPUTE_METHODS = ("auto", "glfm", "nlfm")
