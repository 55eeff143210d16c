"""What a request may hold, with its limits. The OpenAPI document is made from these."""

from typing import Annotated, Literal

import pandas as pd
from fastapi import HTTPException
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from kbfactor.data.formats.files import LONGEST_LABEL

MAX_BODY = 4 * 2**20  # bytes
MAX_ROWS = 10_000  # in one list of a request
MAX_ANSWERS, MAX_EXPLAINED = 100_000, 10_000  # questions times `top`
MAX_TOP = 1000


def _within_limit(rows: object) -> object:
    if isinstance(rows, list) and len(rows) > MAX_ROWS:
        raise HTTPException(413, f"A list may have {MAX_ROWS:,} rows. Send it in parts.")
    return rows


Label = Annotated[str, Field(min_length=1, max_length=LONGEST_LABEL)]
Top = Annotated[int, Field(ge=1, le=MAX_TOP, description="The number of rows.")]
Value = Annotated[str, Field(min_length=0)] | int | Annotated[float, Field(allow_inf_nan=False)]
_LIMITED = BeforeValidator(_within_limit)
_Labels = Annotated[list[Label], _LIMITED]


class Strict(BaseModel):
    """A misspelt argument is an error. An id may be given as a number."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Fact(Strict):
    head: Label
    relation: Label
    tail: Label


class Question(Strict):
    """Two of the three. The third is predicted."""

    head: Label | None = None
    relation: Label | None = None
    tail: Label | None = None


class Attribute(Strict):
    entity: Label
    attribute: Label
    value: Value


class Explained(Strict):
    explain: bool = Field(False, description="Add the reasons for each row.")


class Narrowed(Explained):
    heads: _Labels = Field([], description="Allow only these entities or kinds as heads.")
    tails: _Labels = Field([], description="The same for tails.")
    via: _Labels = Field([], description="Require a path through these kinds or relations.")
    avoid: _Labels = Field([], description="Require a path without these relations.")


class Answering(Narrowed):
    top: Top = 10
    include_known: bool = Field(False, description="Also list the facts that the data has.")


class OneQuestion(Answering, Question):
    pass


class NewData(Strict):
    """It joins the graph for this request only."""

    facts: Annotated[list[Fact], _LIMITED] = []
    nodes: Annotated[list[dict[Label, Value | None]], _LIMITED] = Field(
        [], description="Each has an `id`, and the columns that training had."
    )
    attributes: Annotated[list[Attribute], _LIMITED] = []

    def tables(self) -> dict[str, pd.DataFrame]:
        given = self.model_dump(include={*NewData.model_fields})
        return {name: pd.DataFrame(rows, dtype=object) for name, rows in given.items() if rows}


class Questions(OneQuestion, NewData):
    """Give either `queries`, or two of `head`, `relation` and `tail`."""

    queries: Annotated[list[Question], _LIMITED] = []

    def require_within_limit(self) -> None:
        most = MAX_EXPLAINED if self.explain or self.via or self.avoid else MAX_ANSWERS
        if len(self.queries) * self.top > most:
            raise HTTPException(
                413, f"This request may ask for {most:,} answers. Lower top, or send it in parts."
            )


class Triples(Explained, NewData):
    triples: Annotated[list[Fact], _LIMITED] = Field(min_length=1)


class Listing(Explained):
    top: Top = 100


class Audit(Listing):
    relation: Label | None = None
    entity: Label | None = Field(None, description="List only facts about this entity.")


class Discover(Audit, Narrowed):
    max_per_entity: int | None = Field(None, ge=1, le=MAX_TOP)
    missing_share: float | None = Field(None, gt=0, lt=1)
    novel: bool = False


class Judged(Strict):
    """Other keys are ignored, so a row of `discover`, `audit` or `duplicates` can be sent back."""

    model_config = ConfigDict(extra="ignore")
    verdict: Literal["yes", "no", "unsure"] = Field(description="`unsure` withdraws a verdict.")


class JudgedFact(Judged):
    head: Label
    relation: Label
    tail: Label


class JudgedPair(Judged):
    first: Label
    second: Label


Verdicts = Annotated[list[JudgedFact | JudgedPair], Field(min_length=1), _LIMITED]
