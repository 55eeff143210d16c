"""What holds of a graph's relations, as declared or learned. `Dataset.schema` leads to it."""

from kbfactor.data.schema.answers import SINGLE_SHARE, TakesOne, single_shares, takes_one
from kbfactor.data.schema.declarations import Declaration, Declarations, Kind
from kbfactor.data.schema.mirrors import inverse_facts, inverse_relations
from kbfactor.data.schema.schema import Schema

__all__ = [
    "SINGLE_SHARE",
    "Declaration",
    "Declarations",
    "Kind",
    "Schema",
    "TakesOne",
    "inverse_facts",
    "inverse_relations",
    "single_shares",
    "takes_one",
]
