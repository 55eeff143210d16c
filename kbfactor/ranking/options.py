"""The ways to rank, apart from the code so that `--help` can list them at once."""

RANKED_SPLITS = ("test", "valid")
SIDES = {"tail": ("tail",), "head": ("head",), "both": ("tail", "head")}
PROTOCOLS = ("kbi", "old")
TIES = ("expected", "mean-rank", "worst")
