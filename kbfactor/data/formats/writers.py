"""Facts in the formats that a user's own store can load: Parquet, RDF and Neo4j's CSV."""

import csv
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

logger = logging.getLogger(__name__)

_MADE_IRI = "urn:kbfactor:"  # before a label that is no IRI
_NEO4J = {"head": ":START_ID", "tail": ":END_ID", "relation": ":TYPE"}


def _write_parquet(facts: pd.DataFrame, path: Path) -> None:
    rows = facts.drop(columns=["evidence", "verdict"], errors="ignore")
    texts = rows.columns.difference(["score", "probability"])
    rows.astype(dict.fromkeys(texts, "string")).to_parquet(path, index=False)


def _write_neo4j(facts: pd.DataFrame, path: Path) -> None:
    """The importer matches ids exactly, so they are not guarded as a spreadsheet's are."""
    titles = _NEO4J | ({"probability": "probability:float"} if "probability" in facts else {})
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(titles.values()) + "\n")
        facts[[*titles]].to_csv(
            file, header=False, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
        )


def _write_rdf(syntax: str, facts: pd.DataFrame, path: Path) -> None:
    from pyoxigraph import BlankNode, NamedNode, RdfFormat, Triple, serialize

    made, blanks = [], []

    @cache
    def term(label: str, may_be_blank: bool = True) -> Any:
        with suppress(ValueError):
            if may_be_blank and label.startswith("_:"):
                # The reader numbers a node that has no id, as _:[1].
                blanks.append(BlankNode(label[2:].replace("[", "anonymous").removesuffix("]")))
                return blanks[-1]
            return NamedNode(label[1:-1] if label[0] + label[-1] == "<>" else label)
        made.append(NamedNode(_MADE_IRI + quote(label, safe="", errors="surrogatepass")))
        return made[-1]

    rows = facts[["head", "relation", "tail"]].to_numpy()
    triples = [Triple(term(head), term(own, False), term(tail)) for head, own, tail in rows]
    serialize(triples, path, getattr(RdfFormat, syntax))
    if made:
        counts = f"{len(made):,} of its labels"
        logger.warning("%s: %s are no IRIs, and are written like %s.", path.name, counts, made[0])
    if blanks:
        logger.warning(
            "%s has blank nodes, such as %s. A store takes those for new nodes, and not for its "
            "own.",
            *(path.name, blanks[0]),
        )


# By the ending of the file's name.
WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".parquet": _write_parquet,
    ".ttl": partial(_write_rdf, "TURTLE"),
    ".nt": partial(_write_rdf, "N_TRIPLES"),
    ".neo4j.csv": _write_neo4j,
}
