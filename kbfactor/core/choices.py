"""The choices that a user can name. They stand apart so that `--help` can list them at once."""

RANKED_SPLITS = ("test", "valid")
SIDES = {"tail": ("tail",), "head": ("head",), "both": ("tail", "head")}
PROTOCOLS = ("kbi", "old")
TIES = ("expected", "mean-rank", "worst")

CONTINUOUS = ("real", "positive", "interval")
LEVELLED = ("ordinal", "categorical", "binary")
TYPES = (*CONTINUOUS, "count", *LEVELLED, "skipped")
TYPE_METHODS = ("auto", "nlfm", "gltm")
IMPUTE_METHODS = ("auto", "glfm", "nlfm")
