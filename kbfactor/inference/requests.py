"""The options of `predict`, `score` and `evaluate`, and the groups that other commands share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import MISSING, dataclass
from typing import TYPE_CHECKING

from kbfactor.core.choices import PROTOCOLS, RANKED_SPLITS, SIDES, TIES
from kbfactor.core.errors import InputError
from kbfactor.core.options import Request, option
from kbfactor.data.options import NodeOptions, TableOptions

if TYPE_CHECKING:
    from kbfactor.data.candidates import Choice
    from kbfactor.data.formats.table import TableSource


@dataclass(frozen=True, kw_only=True)
class ExplainOption(Request):
    explain: bool = option(False, "Add the reasons for each row.", http=True)


@dataclass(frozen=True, kw_only=True)
class RayOption(Request):
    ray: str | None = option(
        None,
        "Run the work on Ray: on this machine's cores (local), or on the cluster at HOST:PORT.",
        metavar="local|ADDRESS",
    )


@dataclass(frozen=True, kw_only=True)
class ProgressOption(Request):
    progress: bool = option(False, "Report each stage on standard error.", python_only=True)


@dataclass(frozen=True, kw_only=True)
class MissingShareOption(Request):
    missing_share: float | None = option(
        None,
        "The share of its true facts that the graph is taken to lack, until verdicts say "
        "otherwise. By default the graph itself gives an estimate for each relation.",
        kind=float,
        least=1e-6,  # a smaller one would round some expected counts to 0
        below=1,
        http=True,
    )


@dataclass(frozen=True, kw_only=True)
class FactsOption(TableOptions):
    facts: TableSource | None = option(
        None,
        "A table of triples that join the graph for this request only. They may be about new "
        "entities.",
        metavar="FILE",
    )


@dataclass(frozen=True, kw_only=True)
class CandidateOptions(Request):
    # Over HTTP these are lists, and a list is never opened as a file.
    heads: Choice = option(
        None,
        "Allow only these entities as heads: a kind, a file or a list.",
        metavar="FILE|KIND",
        http="labels",
    )
    tails: Choice = option(None, "The same for tails.", metavar="FILE|KIND", http="labels")


@dataclass(frozen=True, kw_only=True)
class PathOptions(Request):
    via: str | Iterable[str] | None = option(
        None,
        "List only facts with a path through one of these kinds or relations, and show that path.",
        metavar="KIND|RELATION",
        many=True,
        http="labels",
    )
    avoid: str | Iterable[str] | None = option(
        None,
        "List only facts with a path that does without these relations.",
        metavar="RELATION",
        many=True,
        http="labels",
    )


@dataclass(frozen=True, kw_only=True)
class NewData(NodeOptions, FactsOption):
    """Facts and node data that join a run's graph for one request."""


@dataclass(frozen=True, kw_only=True)
class AnswerOptions(NewData, MissingShareOption, PathOptions, CandidateOptions, ExplainOption):
    """Which answers a question gets."""

    top: int = option(10, "The number of answers to a question.", least=1, http=True)
    include_known: bool = option(
        False,
        "Also list the facts that the data has. The column `known` names each one's split.",
        http=True,
    )


@dataclass(frozen=True, kw_only=True)
class PredictRequest(AnswerOptions):
    head: str | None = option(None, "The entity that the fact starts from.", label=True, http=True)
    relation: str | None = option(None, "The relation to ask about.", label=True, http=True)
    tail: str | None = option(None, "The entity that the fact ends at.", label=True, http=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if [self.head, self.relation, self.tail].count(None) != 1:
            raise InputError(
                "predict needs two of head, relation and tail, and predicts the third. Give a "
                "relation with either a head or a tail, or give a head and a tail."
            )


@dataclass(frozen=True)
class PredictManyRequest(AnswerOptions):
    queries: TableSource = option(
        MISSING,
        "Many questions, as rows of head, relation and tail. In each row, the part to predict is "
        "? or empty.",
        metavar="FILE",
    )


@dataclass(frozen=True)
class ScoreRequest(NewData, MissingShareOption, ExplainOption):
    triples: TableSource = option(
        MISSING, "A file or DataFrame of (head, relation, tail) rows.", python_only=True
    )


@dataclass(frozen=True, kw_only=True)
class RankingOptions(Request):
    """Which held-out facts are ranked, and how."""

    split: str = option(
        "test",
        "The split to rank. A re-ranker learns from valid, so each query there is scored by the "
        "network that was fitted without it.",
        choices=RANKED_SPLITS,
    )
    sides: str | None = option(
        None,
        "The end of each fact that is asked for. The default is the run's setting.",
        choices=tuple(SIDES),
    )
    relation: str | None = option(
        None, "Rank only this relation's facts. The default is the run's target.", label=True
    )
    ties: str = option(
        "expected",
        "Average over every order of a tie, take its mean rank as other libraries do, or count it "
        "against the answer.",
        choices=TIES,
    )
    sample: int | None = option(
        None,
        "The most facts to rank, or 0 for all. By default only a very large job is sampled.",
        kind=int,
        least=0,
    )


@dataclass(frozen=True, kw_only=True)
class EvaluateRequest(RayOption, FactsOption, CandidateOptions, RankingOptions):
    protocol: str = option(
        "kbi",
        "The protocol old, for a model with f, ranks only trained pairs and leaks the test set.",
        choices=PROTOCOLS,
    )
    test: TableSource | None = option(
        None, "A table of facts to rank, in place of the run's test split.", metavar="FILE"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        has_files = self.facts is not None or self.test is not None
        if has_files and (self.test is None or self.split != "test" or self.protocol != "kbi"):
            raise InputError(
                "--facts needs --test, the facts to rank. Both go only with the test split and the "
                "protocol kbi."
            )
