"""Find the facts missing from a knowledge base.

The names in `__all__` are the public interface; every submodule is private. They load on first
use, so importing this package does not import TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kbfactor.training import keras_hook

if TYPE_CHECKING:
    from kbfactor.api.compare import compare
    from kbfactor.api.curating import apply, export, review, verdicts
    from kbfactor.api.instant import audit, discover, predict, score
    from kbfactor.api.manual_training import Training
    from kbfactor.api.matching import duplicates, match
    from kbfactor.api.run import Run, load
    from kbfactor.api.schema import schema
    from kbfactor.api.train import train
    from kbfactor.core.errors import InputError
    from kbfactor.data.dataset import Dataset
    from kbfactor.data.sources import load_dataset
    from kbfactor.data.splits.writing import split
    from kbfactor.data.statistics import stats
    from kbfactor.models.losses import register_loss
    from kbfactor.models.scorers.base import register_scorer
    from kbfactor.models.scorers.f import F
    from kbfactor.models.scorers.tensor import QueryScorer, TensorScorer
    from kbfactor.models.scorers.tensor_models import ComplEx, DistMult, E, TransE
    from kbfactor.ranking.metrics import Evaluation
    from kbfactor.ranking.ranks import Queries, rank
    from kbfactor.server.serve import serve
    from kbfactor.tables.impute import Imputation, impute
    from kbfactor.tables.inference import infer_types

__version__ = "0.2.0"

__all__ = [
    "ComplEx",
    "Dataset",
    "DistMult",
    "E",
    "Evaluation",
    "F",
    "Imputation",
    "InputError",
    "Queries",
    "QueryScorer",
    "Run",
    "TensorScorer",
    "Training",
    "TransE",
    "apply",
    "audit",
    "compare",
    "discover",
    "duplicates",
    "export",
    "impute",
    "infer_types",
    "load",
    "load_dataset",
    "match",
    "predict",
    "rank",
    "register_loss",
    "register_scorer",
    "review",
    "schema",
    "score",
    "serve",
    "split",
    "stats",
    "train",
    "verdicts",
]

_MODULES = {
    "ComplEx": "models.scorers.tensor_models",
    "Dataset": "data.dataset",
    "DistMult": "models.scorers.tensor_models",
    "E": "models.scorers.tensor_models",
    "Evaluation": "ranking.metrics",
    "F": "models.scorers.f",
    "Imputation": "tables.impute",
    "InputError": "core.errors",
    "Queries": "ranking.ranks",
    "QueryScorer": "models.scorers.tensor",
    "Run": "api.run",
    "TensorScorer": "models.scorers.tensor",
    "Training": "api.manual_training",
    "TransE": "models.scorers.tensor_models",
    "apply": "api.curating",
    "audit": "api.instant",
    "compare": "api.compare",
    "discover": "api.instant",
    "duplicates": "api.matching",
    "export": "api.curating",
    "impute": "tables.impute",
    "infer_types": "tables.inference",
    "load": "api.run",
    "load_dataset": "data.sources",
    "match": "api.matching",
    "predict": "api.instant",
    "rank": "ranking.ranks",
    "register_loss": "models.losses",
    "register_scorer": "models.scorers.base",
    "review": "api.curating",
    "schema": "api.schema",
    "score": "api.instant",
    "serve": "server.serve",
    "split": "data.splits.writing",
    "stats": "data.statistics",
    "train": "api.train",
    "verdicts": "api.curating",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'kbfactor' has no attribute {name!r}")
    return getattr(import_module(f"kbfactor.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


keras_hook.install()
