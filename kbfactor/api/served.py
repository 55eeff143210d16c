"""The server's only way into a `Run`, beyond its public methods."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from kbfactor.api.curating import read_to_apply, write_applied
from kbfactor.api.opening import InstantRun
from kbfactor.api.run import Run
from kbfactor.core.errors import InputError
from kbfactor.curation.review import Reviewer
from kbfactor.inference.predictor import Predictor
from kbfactor.store.state import RunState
from kbfactor.store.verdicts import DataStore, RunStore


class ServedRun:
    """A run whose verdicts are kept on disk: in its folder or, if it has none, in a file."""

    def __init__(self, run: Run, verdicts_file: Path | None = None) -> None:
        store = run._store
        if isinstance(store, RunStore) and verdicts_file:
            raise InputError("A run's folder keeps its own verdicts. Leave out --verdicts.")
        if store.file is None and store.current():
            raise InputError(
                "This run has verdicts and no folder. Save it first, so that they last."
            )
        if store.file is None or verdicts_file:
            run._store = DataStore.of(None, run.data, verdicts_file)
        if isinstance(run._store, DataStore):
            run._store.require_own_file()
        run._store.settle()
        self._run = run
        self.data = run.data
        self.store = run._store

    @property
    def state(self) -> RunState:
        """The run's data and settings. It takes no time, so the event loop may ask."""
        return self._run._ready.run

    def predictor(self) -> Predictor:
        """Return the predictor, which is prepared again if the model's weights have changed."""
        return self._run._predictor()

    def completeness(self) -> list[dict[str, Any]]:
        """Return the share of its true facts that each relation seems to lack, before verdicts."""
        predictor = self.predictor()
        model = predictor.probabilities.model
        return [
            {"relation": label, "missing_share": float(odds / (1 + odds)), "rough": model.is_rough}
            for label, odds in zip(predictor.data.relations, model.odds, strict=False)
            if predictor.run.settings.target in (None, label)
        ]

    def reviewer(self, by: str | None) -> Reviewer:
        """Return what stores this person's verdicts."""
        return self._run._reviewer(by)

    def write_corrected(self, folder: Path) -> Path:
        """Write the served file as it is now, with the pending changes made, into a folder."""
        run = self._run
        if not (isinstance(run, InstantRun) and _is_file(run.source)):
            raise InputError(
                "Only a served file can be corrected here. For a run or a folder, use `kbfactor "
                "apply DATA [RUN] --out FILE`."
            )
        path = Path(str(run.source)).expanduser()
        out = folder / path.name
        data = read_to_apply(path, run.reading, out, overwrite=False)
        judged = replace(self.store.current(), data=data)
        write_applied(path, run.reading, judged, out, overwrite=False)
        return out


def _is_file(source: Any) -> bool:
    return isinstance(source, str | Path) and Path(source).expanduser().is_file()
