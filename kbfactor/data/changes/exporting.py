"""The changes alone, in a format that a store loads or runs."""

import csv
import logging
import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.files import new_files, require_free
from kbfactor.data.changes.cypher import cypher_script
from kbfactor.data.changes.effects import Changes, Statement, as_facts, effects_of, facts_around
from kbfactor.data.changes.iris import Iris, require_named
from kbfactor.data.changes.sparql import sparql_update
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.editing import inexpressible
from kbfactor.data.reading.column_names import COLUMNS

logger = logging.getLogger(__name__)

_NEO4J = ".neo4j.csv"


def store_ending(path: Path) -> str | None:
    """Return the one of `STORE_ENDINGS` that the file's name has, if any."""
    return next((ending for ending in STORE_ENDINGS if path.name.lower().endswith(ending)), None)


def export_changes(data: Dataset, changes: Changes, out: Path, overwrite: bool) -> list[Path]:
    """Write the changes as one set of files, and return their paths, `out` first.

    A script holds all the changes. In the other formats `out` lists the new facts, a second file
    lists any removals, and a merge is written as the facts that it adds and removes.
    """
    ending = store_ending(out)
    if ending is None:
        raise InputError(f"The file's name must end in {', '.join(STORE_ENDINGS)}, not {out.name}.")
    stem = out.name[: -len(ending)]
    names = [out.name] if ending in _SCRIPTS else [out.name, f"{stem}.removals{ending}"]
    if ending == _NEO4J and out.parent.is_dir():  # an earlier export may have had other spaces
        pattern = re.compile(rf"{re.escape(stem)}(\.removals)?\.[\w%]*-to-[\w%]*\.neo4j\.csv")
        names += [path.name for path in out.parent.iterdir() if pattern.fullmatch(path.name)]
    for name in names:
        require_free(out.with_name(name), overwrite, data.inputs)
    with new_files(out.parent, names, overwrite) as staging:
        if ending in _SCRIPTS:
            _write_text(staging / out.name, _SCRIPTS[ending](data, changes, out.name))
        else:
            _write_lists(data, changes, staging / out.name, staging / names[1])
        written = sorted(path.name for path in staging.iterdir())
    return [out.with_name(name) for name in sorted(written, key=lambda name: name != out.name)]


def write_facts(data: Dataset, rows: pd.DataFrame, path: Path) -> None:
    """Write facts to add, with their scores where the format has room, straight to `path`.

    Neo4j's importer takes one pair of id spaces in a file, so further pairs get files beside it.
    """
    ending = store_ending(path)
    if ending in (".ru", ".ttl", ".nt"):
        is_blank = rows["head"].str.startswith("_:") | rows["tail"].str.startswith("_:")
        if is_blank.any():
            logger.warning(
                "%s lacks %s facts about blank nodes, which have no name outside their file.",
                path.name,
                f"{is_blank.sum():,}",
            )
            rows = rows[~is_blank]
    if ending in _SCRIPTS:
        _write_text(path, _SCRIPTS[ending](data, Changes(rows), path.name))
    else:
        _LISTS[ending or ""](data, rows, path, False)


def _write_lists(data: Dataset, changes: Changes, out: Path, removals: Path) -> None:
    ending = store_ending(out) or ""
    if ending in (".nt", ".ttl") and len(data.terms.graphs) > 1:
        raise InputError(
            f"{data.name} has several named graphs, which {ending} cannot tell apart. Write a .ru "
            "file, or use `kbfactor apply`."
        )
    facts = facts_around(data, changes.heads)
    effects = effects_of(changes, [Statement(fact, fact) for fact in facts])
    added = [*effects.appended, *filter(None, effects.outcomes.values())]
    for path, listed in ((out, added), (removals, [each.fact for each in effects.outcomes])):
        if listed or path == out:
            rows = data.names.beside(pd.DataFrame(listed, columns=COLUMNS, dtype=object))
            _LISTS[ending](data, rows, path, path == removals)
    if changes.merges:
        logger.warning(
            "In %s a merge moves facts, but no literals or properties. A .ru or .cypher file, or "
            "`kbfactor apply`, moves those too.",
            out.name,
        )


def _write_rdf(data: Dataset, rows: pd.DataFrame, path: Path, are_removals: bool) -> None:
    """Write N-Triples, which is Turtle too."""
    iris = Iris(data)
    triples = []
    for fact in as_facts(rows):
        require_named(iris, fact)
        if are_removals and not iris.is_restriction(fact):
            triples += iris.triples(fact)
        else:
            triples += map(" ".join, iris.axiom(fact))
    _write_text(path, "".join(f"{triple} .\n" for triple in triples))
    iris.say_how(path.name)
    if len(data.terms.graphs) == 1:
        logger.warning("%s is for the graph %s.", path.name, data.terms.graphs[0])


def _with_ids(data: Dataset, rows: pd.DataFrame, are_removals: bool) -> pd.DataFrame:
    """Return the rows with the source's ids. A removal gets a row for each spelling."""
    for role in COLUMNS:
        ids = rows[role].map(lambda label: data.terms.ids(label)[: None if are_removals else 1])
        rows = rows.assign(**{role: ids}).explode(role)
    return rows


def _with_spaces(data: Dataset, rows: pd.DataFrame) -> pd.DataFrame:
    space_of = data.terms.space_of
    return rows.assign(head_space=rows["head"].map(space_of), tail_space=rows["tail"].map(space_of))


def _write_parquet(data: Dataset, rows: pd.DataFrame, path: Path, are_removals: bool) -> None:
    rows = rows.drop(columns=["evidence", "verdict"], errors="ignore")
    rows = _with_ids(data, _with_spaces(data, rows) if data.terms.id_spaces else rows, are_removals)
    texts = rows.columns.difference(["score", "probability", "share"])
    rows.astype(dict.fromkeys(texts, "string")).to_parquet(path, index=False)


def _write_neo4j(data: Dataset, rows: pd.DataFrame, path: Path, are_removals: bool) -> None:
    """Write the importer's CSV. It matches ids exactly, so they are not guarded as in a sheet."""
    if data.terms.id_spaces:
        for label in {*rows["head"], *rows["tail"]}:
            if not data.terms.space_of(label) and label not in data.entities:
                raise inexpressible(
                    label, "it is in none of the id spaces. Add the node, or withdraw the verdict."
                )
    rows = _with_ids(data, _with_spaces(data, rows), are_removals)
    titles = {"relation": ":TYPE"}
    if are_removals:  # without this column, the importer creates each row
        rows = rows.assign(action="DELETE")
        titles["action"] = ":ACTION"
    if "probability" in rows:
        titles["probability"] = "probability:float"
    groups = dict(iter(rows.groupby(["head_space", "tail_space"]))) or {("", ""): rows}
    for number, (spaces, group) in enumerate(groups.items()):
        start, end = (f"({space})" if space else "" for space in spaces)
        pair = "-to-".join(re.sub(r"\W", lambda m: f"%{ord(m[0]):X}", space) for space in spaces)
        name = f"{path.name[: -len(_NEO4J)]}.{pair}{_NEO4J}" if number else path.name
        with path.with_name(name).open("w", encoding="utf-8", newline="") as file:
            header = [f":START_ID{start}", f":END_ID{end}", *titles.values()]
            csv.writer(file, lineterminator="\n").writerow(header)
            group[["head", "tail", *titles]].to_csv(
                file, header=False, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
            )
        if number:
            logger.warning("A file has one pair of id spaces, so %s holds further facts.", name)
    if not are_removals:
        logger.warning(
            "%s is for `neo4j-admin database import`, which builds a new database. To change a "
            "live one, write a .cypher file.",
            path.name,
        )


def _write_text(path: Path, text: str) -> None:
    path.write_bytes(text.encode())


# By the ending of the file's name.
_SCRIPTS: dict[str, Callable[[Dataset, Changes, str], str]] = {
    ".ru": sparql_update,
    ".cypher": cypher_script,
}
_LISTS: dict[str, Callable[[Dataset, pd.DataFrame, Path, bool], None]] = {
    ".ttl": _write_rdf,
    ".nt": _write_rdf,
    ".parquet": _write_parquet,
    _NEO4J: _write_neo4j,
}
STORE_ENDINGS = (*_SCRIPTS, *_LISTS)
