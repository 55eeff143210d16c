"""What a request may hold, with its limits. The OpenAPI document is made from these."""

from dataclasses import fields
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import HTTPException
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from kbfactor.core.options import value_type
from kbfactor.data.formats.files import LONGEST_LABEL
from kbfactor.inference.requests import PredictRequest, ScoreRequest

MAX_BODY = 4 * 2**20  # bytes
MAX_ROWS = 10_000  # in one list of a request
# The limits on the questions times `top`, without reasons and with them.
MAX_ANSWERS = 100_000
MAX_EXPLAINED = 10_000
MAX_TOP = 1000
_LIMIT_NAMES = {"least": "ge", "above": "gt", "below": "lt"}


def _within_limit(rows: object) -> object:
    if isinstance(rows, list) and len(rows) > MAX_ROWS:
        raise HTTPException(413, f"A list may have {MAX_ROWS:,} rows. Send it in parts.")
    return rows


Label = Annotated[str, Field(min_length=1, max_length=LONGEST_LABEL)]
Top = Annotated[int, Field(ge=1, le=MAX_TOP, description="The number of rows.")]
Start = Annotated[int, Field(ge=0, description="The number of rows to pass over.")]
Words = Annotated[str, Field(max_length=200, description="A row must have each, in any order.")]
Value = Annotated[str, Field(min_length=0)] | int | Annotated[float, Field(allow_inf_nan=False)]
_LIMITED = BeforeValidator(_within_limit)
_Labels = Annotated[list[Label], _LIMITED]


class Strict(BaseModel):
    """A request in which a misspelt argument is an error. An id may be given as a number."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Fact(Strict):
    head: Label
    relation: Label
    tail: Label


class Question(Strict):
    """A question: two of `head`, `relation` and `tail`. The third is predicted."""

    head: Label | None = None
    relation: Label | None = None
    tail: Label | None = None


class Attribute(Strict):
    entity: Label
    attribute: Label
    value: Value


def exposed(request: Any) -> Any:
    """Return a model of those fields of a request class that are safe to take over HTTP."""
    models = {
        declared.name: _parameter(declared)
        for declared in fields(request)
        if declared.metadata.get("http")
    }
    return create_model(request.__name__, __base__=Strict, **models)


def _parameter(declared: Any) -> Any:
    about = declared.metadata
    kind = value_type(declared)
    if about["http"] == "labels":
        return _Labels, Field([], description=f"{about['help']} Over HTTP it is always a list.")
    limits = {name: about.get(limit) for limit, name in _LIMIT_NAMES.items()}
    if kind is int:
        limits["le"] = MAX_TOP
    annotation: Any = Label if kind is str else kind
    if declared.default is None:
        annotation |= None
    return annotation, Field(declared.default, description=about["help"], **limits)


OneQuestion = exposed(PredictRequest)


class NewData(Strict):
    """Facts and node data that join the graph for this request only."""

    facts: Annotated[list[Fact], _LIMITED] = []
    nodes: Annotated[list[dict[Label, Value | None]], _LIMITED] = Field(
        [], description="Each has an `id`, and the columns that training had."
    )
    attributes: Annotated[list[Attribute], _LIMITED] = []

    def tables(self) -> dict[str, pd.DataFrame]:
        given = self.model_dump(include={*NewData.model_fields})
        return {name: pd.DataFrame(rows, dtype=object) for name, rows in given.items() if rows}


class Questions(OneQuestion, NewData):  # type: ignore[valid-type, misc]
    """One question or many: either two of `head`, `relation` and `tail`, or `queries`."""

    queries: Annotated[list[Question], _LIMITED] = []

    def require_within_limit(self) -> None:
        most = MAX_EXPLAINED if self.explain or self.via or self.avoid else MAX_ANSWERS
        if len(self.queries) * self.top > most:
            raise HTTPException(
                413, f"This request may ask for {most:,} answers. Lower top, or send it in parts."
            )


class Triples(exposed(ScoreRequest), NewData):  # type: ignore[misc]
    triples: Annotated[list[Fact], _LIMITED] = Field(min_length=1)


class Judged(Strict):
    """A verdict on a row. Other keys are ignored, so a search's row can be sent back whole."""

    model_config = ConfigDict(extra="ignore")
    verdict: Literal["yes", "no", "replace", "unsure"] = Field(
        description="`unsure` withdraws a verdict. `replace` rejects a fact, and accepts it with "
        "its `new_head` or `new_tail`."
    )
    seen: int | None = Field(
        None,
        ge=0,
        description="The `number` of the verdict that the writer saw on this row, or 0 for none. "
        "If the row has since got another, the reply is 409. Without it, the later verdict counts.",
    )


class JudgedFact(Judged):
    head: Label
    relation: Label
    tail: Label
    new_head: Label | None = None
    new_tail: Label | None = None


class JudgedPair(Judged):
    first: Label
    second: Label
    keep: Label | None = Field(None, description="By default, the one with more facts stays.")


Writer = Annotated[str, Field(min_length=1, max_length=200)]
Verdicts = Annotated[list[JudgedFact | JudgedPair], Field(min_length=1), _LIMITED]
