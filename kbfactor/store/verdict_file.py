"""The file of a graph's verdicts, in each format that a release has written.

Format 1 is a list of the verdicts that counted, with no history. Format 2 is a document with the
graph's name, the history, and what a run has `learned`. In a run it is the one file that changes
after training, so the manifest has no checksum of it.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

from kbfactor.core.errors import InputError
from kbfactor.core.files import atomic_file
from kbfactor.data.dataset import Dataset
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.verdicts import (
    DOUBT,
    DUPLICATE,
    LEAD,
    PAIR,
    WORDS,
    Key,
    Learned,
    Verdict,
    Verdicts,
    as_frame,
    columns_of,
)

FORMAT_NAME = "kbfactor verdicts"
FORMAT_VERSION = 2
_MEANINGS = {word: meaning for meaning, word in WORDS.items()}


class VerdictFile(NamedTuple):
    verdicts: Verdicts
    graph: str | None  # the name of its data, which format 1 does not have


def write_verdicts(path: Path, verdicts: Verdicts) -> None:
    """Replace the file in one step, so that a kill leaves either the old verdicts or the new."""
    assert verdicts.data
    about = {"format": FORMAT_NAME, "format_version": FORMAT_VERSION, "graph": verdicts.data.name}
    opening = json.dumps(about | {"learned": verdicts.learned._asdict()}).removesuffix("}")
    entries = ",\n".join(json.dumps(_record(entry)) for entry in verdicts.history)
    with atomic_file(path) as staged:
        staged.write_text(f'{opening}, "history": [\n{entries}\n]}}\n', encoding="utf-8")


def read_verdicts(path: Path, data: Dataset) -> VerdictFile:
    """Return what a file holds, as verdicts on this data."""
    try:
        document = json.loads(path.read_bytes())
        if isinstance(document, list):
            return VerdictFile(Verdicts(_upgraded(document, data), data), None)
        if document["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was saved by a newer kbfactor. Upgrade to open it.")
        learned = Learned(**{name: _keys(facts) for name, facts in document["learned"].items()})
        history = tuple(map(_entry, document["history"]))
        return VerdictFile(Verdicts(history, data, learned), document["graph"])
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged, or is no file of verdicts ({str(error)[:200]}). Restore it, or "
            "move it away."
        ) from None


def is_verdict_file(path: Path) -> bool:
    """Return whether a path is a file that kbfactor keeps verdicts in, and no sheet or graph."""
    if path.suffix != ".json" or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(2**18)  # enough for a first record with the longest labels
    is_list = start.lstrip().startswith(b"[") and b'"estimates"' in start and b'"verdict"' in start
    return is_list or FORMAT_NAME.encode() in start[:100]


def _record(entry: Verdict) -> dict[str, Any]:
    details = {name: getattr(entry, name) for name in Verdict._field_defaults}
    labels = dict(zip(columns_of(entry.key), entry.key, strict=True))
    return labels | {"verdict": WORDS[entry.is_true]} | {k: v for k, v in details.items() if v}


def _entry(record: dict[str, Any]) -> Verdict:
    key = tuple(record[name] for name in (PAIR if "first" in record else COLUMNS))
    details = {name: record[name] for name in Verdict._field_defaults if name in record}
    details |= {name: _keys(details.get(name, ())) for name in ("mirrors", "shown")}
    details["unlinked"] = tuple(details.get("unlinked", ()))
    details["replaces"] = tuple(details.get("replaces", ())) or None
    return Verdict(key, _MEANINGS[record["verdict"]], **details)


def _keys(rows: list[list[str]]) -> tuple[Key, ...]:
    return tuple(map(tuple, rows))


def _upgraded(records: list[dict[str, Any]], data: Dataset) -> tuple[Verdict, ...]:
    """Return the records of format 1, with the kinds and the mirrors that it did not store.

    It gave estimates to every lead, unless one of the lead's labels had not been trained on.
    """
    entries = [*map(_entry, records)]
    facts = [entry.key for entry in entries if not entry.is_pair]
    judged = {*facts}
    blank = Verdicts(data=data)
    stated = blank.stated(facts)
    mirrors = blank.mirrors_of(facts)
    trained = data.training_facts()
    limits = trained.entity_count, trained.relation_count, trained.entity_count
    ids = data.encode(as_frame(facts))
    untrained = {fact for fact, row in zip(facts, ids, strict=True) if (row >= limits).any()}

    def upgraded(entry: Verdict) -> Verdict:
        if entry.is_pair:
            return entry._replace(kind=DUPLICATE)
        is_lead = bool(entry.estimates) or (entry.key in untrained and entry.key not in stated)
        unjudged = tuple(fact for fact in mirrors.get(entry.key, ()) if fact not in judged)
        judged.update(unjudged)
        shown = (entry.key,) if is_lead != entry.is_true else ()
        return entry._replace(kind=LEAD if is_lead else DOUBT, mirrors=unjudged, shown=shown)

    return tuple(map(upgraded, entries))
