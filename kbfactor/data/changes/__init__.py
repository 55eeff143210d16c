"""Writing a curator's changes back, in the source's own terms.

`apply_changes` writes an edited copy of the source, and `export_changes` writes the changes alone,
for a store. `effects` says what the changes do to any list of statements, and every format
follows it.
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
