"""The options of `compare`, `report`, `train`, `serve`, and the commands on verdicts."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import MISSING, dataclass
from typing import TYPE_CHECKING

from kbfactor.core.errors import InputError
from kbfactor.core.options import Request, option
from kbfactor.data.options import TableOptions
from kbfactor.inference.requests import (
    MissingShareOption,
    ProgressOption,
    RankingOptions,
    RayOption,
)

if TYPE_CHECKING:
    from kbfactor import Run


@dataclass(frozen=True, kw_only=True)
class CompareRequest(RankingOptions):
    seed: int = option(0, "The seed of the bootstrap that gives the intervals.", least=0)


@dataclass(frozen=True)
class ReportRequest(ProgressOption, MissingShareOption):
    out: str | os.PathLike[str] = option(MISSING, "The page's file.", metavar="FILE.html")
    overwrite: bool = option(False, "Replace that file if it exists.")
    top: int = option(
        20, "The number of new facts, and the most doubts and duplicates.", least=0, most=1000
    )


@dataclass(frozen=True)
class ExportRequest(Request):
    out: str | os.PathLike[str] | None = option(
        None,
        "A folder for the embeddings, as HDF5 and as TSV for the Embedding Projector.",
        metavar="DIR",
    )
    accepted: str | os.PathLike[str] | None = option(
        None,
        "A file for the pending changes. A script (.ru, .cypher) holds them all. In .parquet, "
        ".ttl, .nt, .neo4j.csv, .csv, .tsv or .xlsx, the removals go to a second file, with "
        ".removals before that ending.",
        metavar="FILE",
    )
    overwrite: bool = option(False, "Replace those files if they exist.")

    def __post_init__(self) -> None:
        if (self.out is None) == (self.accepted is None):
            raise InputError(
                "Give either --out DIR for the embeddings, or --accepted FILE for accepted facts."
            )


@dataclass(frozen=True, kw_only=True)
class StoreOption(Request):
    verdicts: str | os.PathLike[str] | None = option(
        None,
        "With DATA, the file that keeps its verdicts. The default is DATA.verdicts.json.",
        metavar="FILE",
    )


@dataclass(frozen=True, kw_only=True)
class ReviewRequest(TableOptions):
    by: str | None = option(
        None, "Who gave these verdicts. The default is your user name.", metavar="NAME"
    )


@dataclass(frozen=True, kw_only=True)
class VerdictsRequest(Request):
    search: str | None = option(
        None, "List only the rows that have all these words.", metavar="WORDS", http=True
    )
    history: bool = option(False, "Also list what was replaced, withdrawn or undone.", http=True)


@dataclass(frozen=True, kw_only=True)
class ApplyRequest(Request):
    out: str | os.PathLike[str] = option(
        MISSING, "The corrected copy, in DATA's format. For a folder, a folder.", metavar="FILE"
    )
    overwrite: bool = option(False, "Replace that file if it exists.")


@dataclass(frozen=True, kw_only=True)
class TrainRequest(RayOption):
    """Where a run starts and where it goes. `Settings` and `ReadOptions` have the other options."""

    out: str | os.PathLike[str] | None = option(
        None,
        "The folder to save the run in. The command's default is runs/DATA-MODEL.",
        metavar="RUN",
    )
    overwrite: bool = option(False, "Replace the run that is in that folder.")
    resume: bool = option(False, "Go on with the unfinished run in that folder.")
    from_run: Run | str | os.PathLike[str] | None = option(
        None,
        "Update this earlier run with DATA, and keep its splits. That is faster than starting "
        "again.",
        metavar="RUN",
        flag="from",
    )
    whole: bool = option(
        False, "With --from: DATA is the whole graph now, so drop the earlier facts that it lacks."
    )
    add: bool = option(False, "With --from: DATA holds only additions, so keep every earlier fact.")
    all_facts: bool = option(
        False,
        "Train on the held-out facts too. Such a run is for real use, and cannot be evaluated.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.whole and self.add:
            raise InputError("DATA is either the whole graph or additions. Give --whole or --add.")
        if (self.whole or self.add) and self.from_run is None:
            raise InputError("--whole and --add say how DATA changes a run. Give --from RUN too.")


@dataclass(frozen=True, kw_only=True)
class ServeRequest(StoreOption, ProgressOption):
    port: int = option(8000, "The port to listen on, or 0 for a free one.", least=0, most=65535)
    host: str = option("127.0.0.1", "The address to listen on.")
    token: str | None = option(
        None,
        "The secret that every request must carry. By default, each start makes and prints one.",
        envvar="KBFACTOR_TOKEN",
    )
    allow_host: str | Iterable[str] | None = option(
        None,
        "The names by which clients reach this machine, beside its addresses.",
        metavar="NAME",
        many=True,
    )
