"""`schema`: what holds in a graph, as rows, as a table to correct, or as SHACL shapes."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kbfactor.api.opening import is_run, opened
from kbfactor.api.run import Run
from kbfactor.core.errors import InputError
from kbfactor.core.files import new_file, require_free
from kbfactor.core.options import request_for
from kbfactor.data.options import ReadOptions, SchemaOptions, SchemaRequest
from kbfactor.data.reading.verdicts import guarded
from kbfactor.data.schema import Schema, rules, shacl
from kbfactor.data.sources import read_source

if TYPE_CHECKING:
    from kbfactor.data.sources import Source

_COLUMNS = ["kind", "relation", "other", "source", "support", "exceptions", "sentence"]


def schema(data: Run | Source, **options: Any) -> pd.DataFrame:
    """Say what holds in a graph: what its file declares, and what its facts show.

    Args:
        data: Anything that `load_dataset` takes, or the folder of a run.
        **options: `out` is a file to write, which is SHACL if it ends in `.ttl` and a table to
            correct if it ends in `.csv`. `overwrite` replaces it. The others are those of
            `load_dataset` that say how to read a file, of which `schema` takes corrections.

    Returns:
        A row for each rule, with its `kind`, its `relation`, any `other` relation or kind, and its
            `source`, which is `declared` or `learned`. `support` and `exceptions` count the facts
            that keep it and break it, and `exception_facts` lists the latter. `sentence` says it.

    Example:
        ```python
        kbfactor.schema("facts.csv", out="shapes.ttl")
        ```
    """
    request = request_for("schema", SchemaRequest, **options)
    out = None if request.out is None else Path(request.out).expanduser()
    if out and out.suffix.lower() not in (".ttl", ".csv"):
        raise InputError(f"The file's name must end in .ttl or .csv, not {out.name}.")
    if is_run(data):
        graph = opened(data, SchemaOptions, options)[0].data
    else:
        graph = read_source(data, request.part(ReadOptions))
    if out:
        require_free(out, request.overwrite, graph.inputs)

    listed = rules.all_rules(graph.schema)
    rows = pd.DataFrame(
        [_row(graph.schema, rule) for rule in listed], columns=[*_COLUMNS, "exception_facts"]
    )
    rows.attrs["retired"] = len(graph.schema.retired)
    if out:
        with new_file(out, request.overwrite) as staged:
            if out.suffix.lower() == ".ttl":
                staged.write_bytes(shacl.shapes(graph.schema, listed).encode())
            else:
                _write_table(rows, staged)
    return rows


def _row(known: Schema, rule: rules.Rule) -> dict[str, Any]:
    broken = rules.exceptions(known, rule)
    return {
        "kind": rule.kind.value,
        "relation": known.data.relations[rule.relation],
        "other": rule.other,
        "source": "declared" if rules.is_declared(known, rule) else "learned",
        "support": rules.support(known, rule),
        "exceptions": len(broken),
        "sentence": rules.sentence(known, rule),
        "exception_facts": sorted(known.data.decode(broken).to_numpy().tolist()),
    }


def _write_table(rows: pd.DataFrame, path: Path) -> None:
    table = rows[_COLUMNS].copy()
    table.insert(3, "holds", "yes")
    for column in ("relation", "other", "sentence"):
        table[column] = [guarded(text, False) for text in table[column].fillna("")]
    table.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")
