"""The options of `table types` and `table impute`. This is their only list; it needs no pandas."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kbfactor.core.choices import IMPUTE_METHODS, TYPE_METHODS
from kbfactor.core.options import Request, option

File = str | os.PathLike[str] | None

MAX_FEATURES = 64  # that GLFM gives a table's rows
_TYPING_SWEEPS = 100
_FILLING_SWEEPS = 400


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(Request):
    """How to read a table's columns."""

    types: Mapping[Any, str] | None = option(
        None,
        "The known types of some columns. The type `skipped` leaves a column out.",
        flag="type",
        metavar="COLUMN=TYPE",
        many=True,
    )
    long: bool = option(False, "Each row holds an entity, an attribute and a value.")
    columns: str | Sequence[Any] | None = option(
        None, "In a long table, the names or numbers of those three columns.", metavar="E,A,V"
    )
    missing: Any = option(
        None,
        "A value that marks a gap, such as -999, or age=99 for one column. There may be several.",
        metavar="TEXT",
        many=True,
    )
    not_missing: Any = option(
        None,
        "A true number that looks like a mark for a gap, such as -999, or price=999 for one "
        "column. There may be several.",
        metavar="NUMBER",
        many=True,
    )
    decimal: str | None = option(
        None, "The decimal mark. By default the values decide.", choices=(".", ",")
    )
    header: bool | None = option(
        None,
        "Whether a file's first row names the columns. By default that row decides.",
        kind=bool,
        flag="header/--no-header",
    )
    encoding: str | None = option(None, "Of a text file, such as cp1252. The default is utf-8.")
    sheet: str | None = option(None, "The sheet to read in a workbook. The default is the first.")


@dataclass(frozen=True, kw_only=True)
class Schedule(Request):
    """The samplers' settings. The defaults are the paper's first setting for its Wine table."""

    loops: int = option(20, "How often nlfm runs its two samplers in turn.", least=1)
    gltm_sweeps: int = option(
        250, "Passes over the table in each run of GLTM, the sampler of types.", least=1
    )
    glfm_sweeps: int | None = option(
        None,
        "Passes in each run of GLFM, the sampler of row features. The default is "
        f"{_TYPING_SWEEPS}, and {_FILLING_SWEEPS} in the run that fills the gaps.",
        kind=int,
        least=1,
    )
    rank: int = option(
        10,
        "The length of GLTM's row vectors; under nlfm, in the first loop.",
        least=1,
        most=MAX_FEATURES,
    )
    alpha: float = option(
        4.0, "How many features GLFM expects a row to have.", above=0, most=MAX_FEATURES
    )
    gamma: float = option(
        100.0, "How strongly GLTM pulls the types' weights towards equal.", above=0
    )

    @property
    def typing_sweeps(self) -> int:
        """The sweeps in each run of GLFM while the types are inferred."""
        return self.glfm_sweeps or _TYPING_SWEEPS

    @property
    def filling_sweeps(self) -> int:
        """The sweeps in the run of GLFM that fills the gaps."""
        return self.glfm_sweeps or _FILLING_SWEEPS


@dataclass(frozen=True, kw_only=True)
class TableRequest(Schedule, ColumnOptions):
    """What both commands take."""

    seed: int = option(0, "The same seed gives the same result.", least=0)
    overwrite: bool = option(False, "Replace output files that exist. The input is never replaced.")
    progress: bool = option(False, "Show a progress bar.", python_only=True)


@dataclass(frozen=True, kw_only=True)
class TypesRequest(TableRequest):
    method: str = option(
        "auto",
        "auto is the most accurate. nlfm is the nested latent feature model, and gltm is its "
        "inner sampler alone.",
        choices=TYPE_METHODS,
    )
    plot: File = option(
        None, "A .png, .svg or .pdf file to draw each column's weights in.", metavar="FILE"
    )


@dataclass(frozen=True, kw_only=True)
class ImputeRequest(TableRequest):
    method: str = option(
        "auto",
        "auto uses a linear model and trees, and is the most accurate. glfm and nlfm fill with a "
        "latent feature model, under the types that auto or nlfm finds.",
        choices=IMPUTE_METHODS,
    )
    out: File = option(
        None, "A .csv, .tsv, .txt, .xlsx or .parquet file for the filled table.", metavar="FILE"
    )
    intervals: File = option(
        None, "A file for each fill's 90% interval, or its probability.", metavar="FILE"
    )
    features: File | bool = option(
        None,
        "A file for the binary features that GLFM gives each row. In Python, True computes them "
        "without writing them.",
        metavar="FILE",
    )
    details: bool = option(
        False, "Return an `Imputation` in place of the filled table alone.", python_only=True
    )
