from dataclasses import dataclass, field
from typing import Any

Trials = list[dict[str, float]]  # each with a `penalty` and its `valid_mrr`


@dataclass(frozen=True)
class TrainingSummary:
    """What happened in a fit. The defaults are those of a baseline, which takes no step."""

    epochs: int = 0
    best_epoch: int = 0
    valid_mrr: float | None = None
    triples_per_second: float | None = None
    kernel: str | None = None
    device: str | None = None
    penalty_trials: Trials = field(default_factory=list)
    out_of_time: bool = False
    from_run: bool = False
    first_epochs: int | None = None  # of the fit from scratch, if this one went on from it
    all_facts: bool = False
    paths: dict[str, Any] | None = None
    calibrations: dict[str, dict[str, float]] = field(default_factory=dict)  # by source of scores
    cluster: dict[str, float] | None = None  # its `workers`, and `bytes_per_step` at the chief
    discovery: dict[str, Any] | None = None  # its curve, in a run with no split to fit it on
    history: list[dict[str, float]] = field(default_factory=list)

    @property
    def fresh_epochs(self) -> int:
        """Those that a fit from scratch needs."""
        return self.first_epochs or self.best_epoch
