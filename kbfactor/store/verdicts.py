"""`verdicts.json`: a list of records, which `review` can also read as a sheet.

It is the one file of a run that changes after training, so the manifest has no checksum of it.
"""

import json
from pathlib import Path

from kbfactor.core.files import atomic_file
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.verdicts import PAIR, Verdict, Verdicts


def write_verdicts(path: Path, verdicts: Verdicts) -> None:
    """Replace the file in one step, so that a kill leaves either the old verdicts or the new."""
    records = [
        dict(zip(PAIR if len(key) == 2 else COLUMNS, key, strict=True))
        | {"verdict": "yes" if verdict.is_true else "no", "estimates": verdict.estimates}
        for key, verdict in verdicts.given.items()
    ]
    with atomic_file(path) as staged:
        staged.write_text("[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n", encoding="utf-8")


def read_verdicts(path: Path) -> Verdicts:
    """Return the verdicts in a file, or none if there is no such file."""
    given = {}
    for record in json.loads(path.read_bytes()) if path.exists() else ():
        key = tuple(record[name] for name in (PAIR if "first" in record else COLUMNS))
        given[key] = Verdict({"yes": True, "no": False}[record["verdict"]], record["estimates"])
    return Verdicts(given)
