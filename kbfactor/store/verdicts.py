"""`verdicts.json`: a list of records, which `review` can also read as a sheet.

It is the one file of a run that changes after training, so the manifest has no checksum of it.
"""

import json
import os
from pathlib import Path

from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.verdicts import PAIR, Verdict, Verdicts


def write_verdicts(path: Path, verdicts: Verdicts) -> None:
    """The file is replaced in one step, so a kill leaves either the old verdicts or the new."""
    records = [
        dict(zip(PAIR if len(key) == 2 else COLUMNS, key, strict=True))
        | {"verdict": "yes" if own.is_true else "no", "estimates": own.estimates}
        for key, own in verdicts.given.items()
    ]
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w", encoding="utf-8") as file:
            file.write("[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n")
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_verdicts(path: Path) -> Verdicts:
    given = {}
    for own in json.loads(path.read_bytes()) if path.exists() else ():
        key = tuple(own[name] for name in (PAIR if "first" in own else COLUMNS))
        given[key] = Verdict({"yes": True, "no": False}[own["verdict"]], own["estimates"])
    return Verdicts(given)
