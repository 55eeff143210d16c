"""What the verdicts change, as two files for the store that the graph came from."""

from pathlib import Path

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.files import new_files
from kbfactor.curation import sheets
from kbfactor.data.changes import Changes, export_changes, store_ending
from kbfactor.data.reading.verdicts import VERDICT
from kbfactor.data.verdicts import additions, removals
from kbfactor.store.state import RunState


def changes(run: RunState, are_removals: bool) -> pd.DataFrame:
    """The facts to add, or those to remove. In a sheet, `verdict` says which they are."""
    data, verdicts = run.data, run.verdicts
    rows = data.decode(removals(data, verdicts)) if are_removals else additions(data, verdicts)
    return data.names.beside(rows).assign(**{VERDICT: "no" if are_removals else "yes"})


def removals_file(accepted: Path) -> Path:
    ending = sheets.ending_of(accepted)
    return accepted.with_name(f"{accepted.name[: -len(ending)]}.removals{ending}")


def write_back(run: RunState, accepted: Path, overwrite: bool) -> None:
    """The second file is written only if something is to be removed."""
    sheets.require_place(accepted, overwrite, run.data.inputs, is_for_store=True)
    second = removals_file(accepted)
    sheets.require_place(second, overwrite, run.data.inputs, is_for_store=True)
    added, removed = changes(run, False), changes(run, True)
    if added.empty and removed.empty:
        raise InputError(
            "The run's verdicts add no fact and remove none. Give verdicts with `review` or "
            "`serve` first, and export them before `train --from` makes them part of a new run."
        )
    if store_ending(accepted):
        export_changes(run.data, Changes(added, removed), accepted, overwrite)
        return
    with new_files(accepted.parent, [accepted.name, second.name], overwrite) as staging:
        sheets.write(run.data, added, staging / accepted.name)
        if len(removed):
            sheets.write(run.data, removed, staging / second.name)
