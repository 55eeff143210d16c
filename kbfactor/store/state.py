"""Everything that a finished run holds."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Dataset
from kbfactor.data.verdicts import Verdicts
from kbfactor.reranker.embeddings.interface import Embeddings
from kbfactor.reranker.weights import RerankerWeights

if TYPE_CHECKING:
    from kbfactor.reranker.nodes.model import NodeModel

Trials = list[dict[str, float]]  # each with a `penalty` and its `valid_mrr`
UNKNOWN_RUN = "unknown"  # as `started_from`, it may stand for any run
_UNSHOWN = ("history", "calibrations", "discovery", "started_from", "walks_held_out")


@dataclass(frozen=True)
class TrainingSummary:
    """What happened in training. The defaults are those of a baseline, which takes no step."""

    epochs: int = 0
    best_epoch: int = 0
    valid_mrr: float | None = None
    triples_per_second: float | None = None
    kernel: str | None = None
    device: str | None = None
    penalty_trials: Trials = field(default_factory=list)
    out_of_time: bool = False
    from_run: bool = False
    started_from: str = ""  # a digest of the run that `--from` named, if it named one
    first_epochs: int | None = None  # of the fit from scratch, if this one went on from it
    all_facts: bool = False
    paths: dict[str, Any] | None = None  # the re-ranker's figures, and whether it is `used`
    node_columns: list[dict[str, Any]] = field(default_factory=list)  # how each is used
    restating_columns: list[dict[str, str]] = field(default_factory=list)  # masked in `evaluate`
    calibrations: dict[str, dict[str, float]] = field(default_factory=dict)  # by way of ranking
    discovery: dict[str, Any] | None = None  # the `FactModel`, which gives the probabilities
    walks_held_out: bool = True  # whether answers use the held-out facts too
    history: list[dict[str, float]] = field(default_factory=list)

    @property
    def fresh_epochs(self) -> int:
        """The number of epochs that a fit from scratch needs."""
        return self.first_epochs or self.best_epoch

    @property
    def uses_reranker(self) -> bool:
        return bool(self.paths and self.paths["used"])

    def history_table(self) -> pd.DataFrame:
        """Return the history with a row for each epoch."""
        return pd.DataFrame(self.history, columns=["epoch", "loss", "seconds", "valid_mrr"])


class RunState(NamedTuple):
    """A run in memory. `paths` is its re-ranker, if its model has one."""

    embeddings: Embeddings
    data: Dataset
    settings: Settings
    summary: TrainingSummary
    paths: RerankerWeights | None = None
    verdicts: Verdicts = Verdicts()  # as its store had them when it was last asked

    @property
    def node_model(self) -> "NodeModel | None":
        """What the run has learned of its node data, if its answers use that."""
        return self.paths.nodes if self.paths and self.summary.uses_reranker else None

    def overview(self) -> dict[str, Any]:
        """Return what `kbfactor train --json` prints."""
        shown = {name: value for name, value in vars(self.summary).items() if name not in _UNSHOWN}
        return {"data": self.data.name, **shown, "settings": asdict(self.settings)}
