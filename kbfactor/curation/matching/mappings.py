"""Files of pairs between two sources: the known ones that `match` reads, and those it writes."""

import json
import logging
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.files import new_file
from kbfactor.curation import sheets
from kbfactor.curation.matching.descriptions import SAME_AS
from kbfactor.curation.matching.model import Known
from kbfactor.data.changes.iris import Iris
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.table import TableSource, open_table
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.rows import BadRows
from kbfactor.data.reading.sheet_labels import SheetLabels
from kbfactor.data.reading.verdict_sheets import Cell, VerdictRow, is_sheet, read_marked
from kbfactor.data.reading.verdicts import MEANINGS
from kbfactor.data.verdicts import PAIR

logger = logging.getLogger(__name__)

_SSSOM = ".sssom.tsv"
_RDF = (".nt", ".ttl")
ENDINGS = (*_RDF, _SSSOM)  # beside those of a sheet
_SIDES = ("left", "right")


def read_known(source: TableSource, sources: list[Dataset], options: ReadOptions) -> Known:
    """Read a reviewed sheet of `match`, or a table whose first two columns are sure pairs."""
    bad_row = BadRows(options.skip_bad_rows)
    if is_sheet(source, options):
        rows = read_marked(source, options, bad_row)
    else:
        rows = _sure_pairs(source, sources, options)
    finders = [SheetLabels("entity", data.entities, data.names) for data in sources]

    def entity_of(row: VerdictRow, side: int) -> int:
        label = finders[side].label_of(*row.labels[side], row.is_guarded)
        if label not in sources[side].entities:
            raise ValueError(f"the {_SIDES[side]} source has no entity {label[:80]!r}")
        return sources[side].entities.get_loc(label)

    latest = {}
    for row in rows:
        try:
            pair = entity_of(row, 0), entity_of(row, 1) + len(sources[0].entities)
            latest[pair] = MEANINGS[row.verdict]
        except ValueError as problem:
            bad_row(f"{row.where}: {str(problem).removesuffix('.')}")
    bad_row.report()
    if not latest:
        logger.warning("The table of --known has no pair, or no verdict yet.")
    pairs = np.array([*latest], np.int64).reshape(-1, 2)
    meanings = np.array([*latest.values()], object)
    return Known(pairs[np.equal(meanings, True)], pairs[np.equal(meanings, False)])


def _sure_pairs(
    source: TableSource, sources: list[Dataset], options: ReadOptions
) -> list[VerdictRow]:
    """Return a table's rows as accepted pairs. A first row with no known entity is its header."""
    table = open_table(source, options, 2)
    lines = [*table.opening, *table.rest]
    header = lines[0][1] if lines else []
    columns = [*map(header.index, PAIR)] if {*PAIR} <= {*header} else [0, 1]
    rows = []
    for number, cells in lines:
        labels = [Cell(cells[n] if n < len(cells) else "", is_text=True) for n in columns]
        rows.append(VerdictRow(labels, "yes", table.place(number), {}, None, is_guarded=False))
    first = zip(rows[0].labels, sources, strict=True) if rows else ()
    is_pair = any(
        cell.text in data.entities or cell.text in data.names.entities.values()
        for cell, data in first
    )
    return rows if is_pair and not table.has_header else rows[1:]


def require_one_to_one(known: Known, sources: list[Dataset]) -> None:
    """Refuse known pairs that give an entity two partners."""
    labels = sources[0].entities.append(sources[1].entities)
    ids, counts = np.unique(known.accepted, return_counts=True)
    if (counts > 1).any():
        raise InputError(
            f"--known gives {labels[ids[counts > 1][0]]!r} more than one partner. Keep one of "
            "them, or pass --many."
        )


def save(rows: pd.DataFrame, sources: list[Dataset], out: Path, overwrite: bool) -> None:
    """Write matches as a sheet to review, as `owl:sameAs` facts, or as SSSOM."""
    with new_file(out, overwrite) as staged:
        if out.name.lower().endswith(_SSSOM):
            _write_sssom(rows, _iris(rows, sources), staged)
        elif out.suffix.lower() in _RDF:
            lines = (
                f"<{a}> <{SAME_AS[0]}> <{b}> .\n"
                for a, b in zip(*_iris(rows, sources), strict=True)
            )
            staged.write_text("".join(lines), encoding="utf-8")
        else:
            sheets.write_sheet(rows, staged, *sources)


def _iris(rows: pd.DataFrame, sources: list[Dataset]) -> list[list[str]]:
    """Return each side's IRIs. Other ids get a prefix for their side, so that they stay apart."""
    found = []
    for column, side, data in zip(PAIR, _SIDES, sources, strict=True):
        iris = Iris(data, made=f"urn:kbfactor:{side}:")
        terms = [iris.terms(label)[0] for label in rows[column]]
        if blanks := [term for term in terms if term.startswith("_:")]:
            raise InputError(
                f"{blanks[0]} is a blank node, which has no name outside its file. Write .csv."
            )
        iris.say_how(data.name)
        found.append([term[1:-1] for term in terms])
    return found


def _write_sssom(rows: pd.DataFrame, iris: list[list[str]], path: Path) -> None:
    """Write the Simple Standard for Sharing Ontological Mappings, whose ids are CURIEs."""
    prefixes: dict[str, str] = {}

    def curie(iri: str) -> str:
        cut = max(map(iri.rfind, "/#:")) + 1
        return f"{prefixes.setdefault(iri[:cut], f'ns{len(prefixes) + 1}')}:{iri[cut:]}"

    table = pd.DataFrame(
        {
            "subject_id": [*map(curie, iris[0])],
            "predicate_id": "skos:exactMatch",
            "object_id": [*map(curie, iris[1])],
            "mapping_justification": "semapv:CompositeMatching",
            "confidence": rows["probability"].round(4).to_numpy(),
        }
    )
    header = [
        "curie_map:",
        *(f"  {prefix}: {json.dumps(start)}" for start, prefix in prefixes.items()),
        f"mapping_set_id: urn:kbfactor:{quote(path.name, safe='', errors='surrogatepass')}",
        "license: https://w3id.org/sssom/license/unspecified",
        "mapping_tool: kbfactor",
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"#{line}\n" for line in header)
        table.to_csv(file, sep="\t", index=False, lineterminator="\n")
