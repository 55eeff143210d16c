"""Writing a curator's changes back, in the source's own terms.

- `Changes` holds the facts to add, the facts to remove and the entities to merge.
- `require_applicable(source, out, overwrite)` makes the cheap checks, before any work.
- `apply_changes(source, options, data, changes, out, overwrite)` writes an edited copy of the
  source, which is a file or a folder, and returns the counts `added`, `removed` and `merged`. It
  need not parse the source again if `data` is from `read_source(..., keep_rows=True)`.
- `export_changes(data, changes, out, overwrite)` writes the changes alone, for a store, and returns
  its files. The name of `out` ends in one of `STORE_ENDINGS`, as `store_ending(out)` tells.
- `write_facts(data, rows, path)` writes proposed facts in one of those formats.

`effects` says what the changes do to any list of statements, and every format follows it.
"""

from kbfactor.data.changes.applying import apply_changes, require_applicable
from kbfactor.data.changes.effects import Changes
from kbfactor.data.changes.exporting import STORE_ENDINGS, export_changes, store_ending, write_facts

__all__ = [
    "STORE_ENDINGS",
    "Changes",
    "apply_changes",
    "export_changes",
    "require_applicable",
    "store_ending",
    "write_facts",
]
