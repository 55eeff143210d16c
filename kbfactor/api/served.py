"""The server's only way into a `Run`, beyond its public methods."""

from pathlib import Path

from kbfactor.api.run import Run
from kbfactor.core.errors import InputError
from kbfactor.inference.predictor import Predictor
from kbfactor.store.state import RunState


class ServedRun:
    """A run whose verdicts are kept on disk: in its folder or, if it has none, in a file."""

    def __init__(self, run: Run, verdicts_file: Path | None = None) -> None:
        if run._folder and verdicts_file:
            raise InputError("A run's folder keeps its own verdicts. Leave out --verdicts.")
        if not run._folder:
            run._own_verdicts = _checked_verdicts_file(run, verdicts_file)
        assert run._verdicts_file
        self._run = run
        self.data = run.data
        self.verdicts_file = run._verdicts_file

    @property
    def state(self) -> RunState:
        """The run's data, settings and verdicts. It takes no time, so the event loop may ask."""
        return self._run._ready.run

    def predictor(self) -> Predictor:
        """Return the predictor, which is prepared again if the model's weights have changed."""
        return self._run._predictor()


def _checked_verdicts_file(run: Run, chosen: Path | None) -> Path:
    path = (chosen or Path(f"{Path(run.data.name).stem}.verdicts.json")).resolve()
    if path.suffix != ".json" or not path.parent.is_dir() or path in run.data.inputs:
        raise InputError(
            f"Verdicts cannot be kept in {path}. Give --verdicts a name that ends in .json, in a "
            "folder that exists."
        )
    if run._state.verdicts and not run._own_verdicts:
        raise InputError("This run has verdicts and no folder. Save it first, so that they last.")
    return path
