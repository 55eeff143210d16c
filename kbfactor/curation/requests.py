"""The options of `discover`, `audit`, `duplicates` and `match`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar

from kbfactor.core.errors import InputError
from kbfactor.core.options import Request, option
from kbfactor.data.options import NodeOptions, TableOptions
from kbfactor.inference.requests import (
    CandidateOptions,
    ExplainOption,
    MissingShareOption,
    PathOptions,
    ProgressOption,
    RayOption,
)

if TYPE_CHECKING:
    import numpy as np

    from kbfactor.data.dataset import Dataset
    from kbfactor.data.formats.table import TableSource

USUAL_TOP = 100
MAX_LEADS = 100_000
QUESTIONS = 100  # the usual length of a list of pairs to review


@dataclass(frozen=True, kw_only=True)
class FindRequest(ProgressOption, ExplainOption):
    """What every search for rows to review takes. A subclass's docstring is its command's help."""

    command: ClassVar[str]  # the name of its command, its route and its method of `Run`
    noun: ClassVar[str] = "fact"  # what a row is
    if_empty: ClassVar[str] = "Nothing is left to list."
    writes_stores: ClassVar[bool] = False  # `out` may be in a format that a database loads

    top: int = option(USUAL_TOP, "The number of rows.", least=1, http=True)
    out: str | os.PathLike[str] | None = option(
        None, "Also write a sheet to review: .csv, .tsv or .xlsx.", metavar="FILE"
    )
    overwrite: bool = option(False, "Replace that file if it exists.")

    @property
    def needs_reasons(self) -> bool:
        """Whether the rows must have their reasons, as those of a sheet always do."""
        return self.explain or bool(self.out)

    @property
    def inputs(self) -> list[Any]:
        """The tables that it reads, none of which `out` may replace."""
        return []


@dataclass(frozen=True, kw_only=True)
class FactOptions(Request):
    """The options that narrow a list of facts."""

    relation: str | None = option(None, "List only this relation's facts.", label=True, http=True)
    entity: str | None = option(
        None, "List only facts that have this entity at either end.", label=True, http=True
    )
    skip_relation: str | Iterable[str] | None = option(
        None, "List no fact of these relations.", metavar="RELATION", many=True, http="labels"
    )

    def chosen_relations(self, data: Dataset, relations: np.ndarray) -> np.ndarray:
        """Return these ids of relations without the skipped ones, and refuse to skip them all."""
        texts = self.skip_relation
        texts = [texts] if isinstance(texts, str) else texts or ()
        is_skipped = data.relations[relations].isin([*map(data.relation_label, texts)])
        if is_skipped.all():
            raise InputError("--skip-relation leaves no relation to list. Skip fewer.")
        return relations[~is_skipped]


@dataclass(frozen=True, kw_only=True)
class DiscoverRequest(
    RayOption,
    NodeOptions,
    TableOptions,
    PathOptions,
    CandidateOptions,
    MissingShareOption,
    FactOptions,
    FindRequest,
):
    """List the likeliest missing facts of a whole knowledge base."""

    command = "discover"
    writes_stores = True
    if_empty = (
        "Nothing is left to find: every fact that fits the relations' domains and these options is "
        "known or excluded."
    )

    top: int | None = option(  # type: ignore[assignment]
        None,
        "The number of facts. The default is 100, less those under 1% if the graph looks complete.",
        kind=int,
        least=1,
        most=MAX_LEADS,
        http=True,
    )
    out: str | os.PathLike[str] | None = option(
        None,
        "Also write a sheet to review (.csv, .tsv, .xlsx), or a file for a store (.parquet, .ttl, "
        ".nt, .ru, .cypher, .neo4j.csv).",
        metavar="FILE",
    )
    max_per_entity: int | None = option(
        None, "The most facts about any one entity.", kind=int, least=1, http=True
    )
    exclude: TableSource | Iterable[TableSource] | None = option(
        None, "Reviewed sheets, whose facts are left out.", metavar="FILE", many=True
    )
    exhaustive: bool = option(False, "Ask every query. This is only quick on a small graph.")
    include_implied: bool = option(
        False, "Also list what already follows from the stated facts, by the schema.", http=True
    )
    new: bool = option(
        False,
        "List only the facts of new entities, which have node data and no fact. Each gets its "
        "likeliest, unless --top limits the list.",
        http=True,
    )
    novel: bool = option(
        False, "Favour facts about entities that have no known answer for the relation.", http=True
    )

    def __post_init__(self) -> None:
        from kbfactor.data.formats.table import listed

        super().__post_init__()
        object.__setattr__(self, "exclude", listed(self.exclude))  # an iterator runs only once

    @property
    def inputs(self) -> list[Any]:
        from kbfactor.data.formats.table import listed

        tables = chain(*map(listed, (self.exclude, self.nodes, self.attributes)))
        return [*tables, self.heads, self.tails]


@dataclass(frozen=True, kw_only=True)
class AuditRequest(RayOption, FactOptions, FindRequest):
    """List the stated facts that are most likely to be wrong.

    Each is judged by the rest of the graph, without itself and its mirror.
    """

    command = "audit"


@dataclass(frozen=True, kw_only=True)
class PairRequest(FindRequest):
    """What both searches for pairs of entities take."""

    noun = "pair"

    uncertain: bool = option(
        False, "List first the pairs on which a verdict would teach most.", http=True
    )


@dataclass(frozen=True, kw_only=True)
class DuplicatesRequest(PairRequest):
    """List pairs of entities that are likely one, in a graph or in a table of records."""

    command = "duplicates"
    if_empty = "No duplicates are likely, beyond any that verdicts have settled."

    top: int | None = option(  # type: ignore[assignment]
        None,
        f"The most rows. Without --all, the default is {QUESTIONS}.",
        kind=int,
        least=1,
        http=True,
    )
    all: bool = option(False, "List every pair with a probability of 0.5 or more.")
    relations: bool = option(False, "Look for doubled relations, in place of entities.", http=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.uncertain and (self.all or self.relations):
            raise InputError("--uncertain goes with neither --all nor --relations. Leave one out.")

    @property
    def limit(self) -> int | None:
        """The most rows, or None for all."""
        return self.top or (None if self.all else QUESTIONS)


@dataclass(frozen=True, kw_only=True)
class MatchRequest(PairRequest):
    """List the pairs of entities, one from LEFT and one from RIGHT, that are likely one.

    Each source is a graph, a table of records or a run. No pair need be known.
    """

    command = "match"
    if_empty = "No pair is likely to match. The two sources seem to have nothing in common."

    top: int | None = option(  # type: ignore[assignment]
        None, "The most rows. By default, all with a probability over 0.5.", kind=int, least=1
    )
    out: str | os.PathLike[str] | None = option(
        None,
        "Also write a sheet to review (.csv, .tsv, .xlsx), owl:sameAs facts (.nt, .ttl), or SSSOM "
        "(.sssom.tsv).",
        metavar="FILE",
    )
    known: TableSource | None = option(
        None, "A table of sure pairs, or a sheet from --out with verdicts.", metavar="FILE"
    )
    many: bool = option(False, "Let an entity have several partners.")
    left_nodes: TableSource | Sequence[TableSource] | None = option(
        None, "A table of the names and attributes of LEFT's entities.", metavar="FILE", many=True
    )
    right_nodes: TableSource | Sequence[TableSource] | None = option(
        None, "The same for RIGHT.", metavar="FILE", many=True
    )
    records: bool = option(
        False,
        "Each file has a row for each entity, with its id first. This is needed only if a header "
        "does not show it.",
    )
    encoding: str | None = option(None, "Of text files, such as cp1252. The default is utf-8.")
    skip_bad_rows: bool = option(False, "Count bad rows, and go on without them.")

    def __post_init__(self) -> None:
        super().__post_init__()
        name = os.fspath(self.out or "").lower()
        if self.uncertain and name.endswith((".nt", ".ttl", ".sssom.tsv")):
            raise InputError("--uncertain lists questions, and not matches. Write .csv or .xlsx.")


FIND_REQUESTS = (DiscoverRequest, AuditRequest, DuplicatesRequest)
