"""A table's cells: each is one run, trained in a process of its own and kept once it is done."""

import hashlib
import json
import math
import multiprocessing
import os
import resource
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import perf_counter, process_time
from typing import Any
from unittest.mock import patch

import click
import pandas as pd

import kbfactor
from kbfactor.cli import quiet_tensorflow
from kbfactor.core.presets import resolve_settings
from kbfactor.core.settings import Settings, split_sum
from kbfactor.training.paper.sizing import sized_for_ijcai

BASELINES = ("mfreq-relation", "mfreq-entity")
PRESETS = ("paper", "ijcai")
_RESULT = "cell.json"
_THREAD_COUNTS = ("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")


Rows = list[dict[str, Any]]  # a cell's figures, with a row for each protocol


@dataclass(frozen=True)
class Cell:
    dataset: str
    settings: Settings

    def __str__(self) -> str:
        model, preset = self.settings.model, self.settings.preset
        loss = "ll" if preset == "paper" else None
        own = _changes(self.settings, resolve_settings(preset=preset, model=model, loss=loss))
        return ", ".join([f"{model} on {self.dataset}", preset, *own])


def _changes(settings: Settings, usual: Settings) -> list[str]:
    return [f"{k} {v}" for k, v in asdict(settings).items() if v != getattr(usual, k)]


def paper_loss(model: str, dataset: str) -> str:
    """The paper's own pick, for each part of a sum."""
    return "+".join(
        "mm" if part == "transe" or (part, dataset) == ("distmult", "wn18") else "ll"
        for part in split_sum(model)
    )


@dataclass
class Job:
    """What the user asked for, and in `problems` why any of it is missing."""

    data: dict[str, kbfactor.Dataset]
    seeds: Sequence[int]
    options: Mapping[str, Any]  # of `kbfactor train`, for every cell
    folder: Path
    both_losses: bool = False
    processes: int = 1  # cells that train at once
    kept_only: bool = False  # train nothing
    recorded: dict[str, Rows] = field(default_factory=dict)  # by folder; these need no training
    made: dict[str, Rows] = field(default_factory=dict)  # every cell that was shown
    problems: list[str] = field(default_factory=list)
    failed: bool = False

    @property
    def presets(self) -> Sequence[str]:
        return [self.options["preset"]] if "preset" in self.options else PRESETS

    def cells(self, dataset: str, model: str, preset: str, **own: Any) -> list[Cell]:
        """One for each seed and loss."""
        given: dict[str, Any] = {"loss": paper_loss(model, dataset) if preset == "paper" else None}
        given |= {**self.options, "preset": preset, **own}
        # An option that is given for all cells applies to those that can take it.
        parts = split_sum(model)
        if len(parts) == 1:
            given["joint"] = None
        if len(parts) == 1 or "f" not in parts or given.get("joint") == "as":
            given["penalty"] = given["pair_negatives"] = None
        elif given.get("joint") == "al":
            given["penalty"] = None
        if given.get("joint") == "as" and given["loss"]:
            given["loss"] = split_sum(given["loss"])[0]
        tries_both = self.both_losses and preset == "paper" and model not in BASELINES
        each = [
            resolve_settings(**given | {"model": model, "loss": loss, "seed": seed})
            for loss in (("ll", "mm") if tries_both else [given["loss"]])
            for seed in self.seeds
        ]
        if preset == "ijcai":  # all is decided before a cell trains
            facts = self.data[dataset].training_facts()
            each = [sized_for_ijcai(facts, settings, given) for settings in each]
        return [Cell(dataset, settings) for settings in each]

    def results(self, cells: Iterable[Cell]) -> pd.DataFrame:
        """A row for each cell and protocol, after training the cells that are not yet kept."""
        places = {cell: self.place(cell) for cell in cells}
        waiting = [cell for cell, place in places.items() if not self._rows(place)]
        _say(f"{len(places) - len(waiting)} of {len(places)} cells are kept in {self.folder}.")
        if not self.kept_only:
            self._train_all(waiting)
        self.made |= {place.name: own for place in places.values() if (own := self._rows(place))}
        rows = pd.DataFrame(
            asdict(cell.settings)
            | row
            | {"dataset": cell.dataset, "most_epochs": cell.settings.epochs, "cell": cell}
            for cell, place in places.items()
            for row in self.made.get(place.name, ())
        )
        if rows.empty:
            raise click.ClickException(" ".join(["No cell was made.", *self.problems]))
        rows.loc[rows["model"].isin(BASELINES), "loss"] = ""
        rows = rows.fillna({"joint": ""}).astype({"valid_mrr": float})
        return _with_best_loss(rows) if self.both_losses else rows

    def _rows(self, place: Path) -> Rows:
        file = place / _RESULT
        return json.loads(file.read_bytes()) if file.exists() else self.recorded.get(place.name, [])

    def _train_all(self, waiting: Sequence[Cell]) -> None:
        """Cells side by side use the cores better than one cell's threads do.

        The longest go first, so that the processes end at about the same time.
        """
        started, done = perf_counter(), list[Cell]()

        def train(cell: Cell) -> None:
            left = ""
            if work_done := self._work(done):
                seconds = (perf_counter() - started) * (self._work(waiting) / work_done - 1)
                left = f" About {math.ceil(seconds / 60)} min left."
            _say(f"[{waiting.index(cell) + 1}/{len(waiting)}] {cell}.{left}")
            if cause := _train_apart(self.data[cell.dataset], cell.settings, self.place(cell)):
                self.failed = True
                self.problems.append(f"{cell} failed: {cause}")
                _say(self.problems[-1])
            done.append(cell)

        waiting = sorted(waiting, key=lambda cell: -self._work([cell]))
        processes = max(1, min(self.processes, len(waiting)))
        threads = str(max(1, (os.cpu_count() or 1) // processes))
        limits = {name: os.environ.get(name, threads) for name in _THREAD_COUNTS}
        with patch.dict(os.environ, limits), ThreadPoolExecutor(processes) as pool:
            list(pool.map(train, waiting))
        if waiting:
            _say(f"Training took {(perf_counter() - started) / 60:.1f} minutes.")

    def place(self, cell: Cell) -> Path:
        """A folder named for all that decides the result, so other settings cannot find it."""
        data = self.data[cell.dataset]
        changes = _changes(cell.settings, Settings())  # a new setting leaves old cells valid
        key = hashlib.sha256(repr((kbfactor.__version__, changes)).encode())
        for split, triples in data.ids.items():
            key.update(split.encode() + triples.tobytes())
        return self.folder / f"{data.name}-{cell.settings.model}-{key.hexdigest()[:12]}"

    def _work(self, cells: Sequence[Cell]) -> int:
        """A rough measure: early stopping decides the epochs, and a baseline only starts up."""
        return sum(
            len(self.data[cell.dataset].ids["train"]) * (1 if part in BASELINES else 30)
            for cell in cells
            for part in split_sum(cell.settings.model)
        )


def _with_best_loss(rows: pd.DataFrame) -> pd.DataFrame:
    """Where a model was trained with several losses, the one that did best on validation."""
    alike = ["preset", "dataset", "model", "joint", "oov"]
    means = rows.groupby([*alike, "loss"], as_index=False)["valid_mrr"].mean()
    best = means.sort_values("valid_mrr", ascending=False, kind="stable").drop_duplicates(alike)
    return rows.merge(best[[*alike, "loss"]])


def _train_apart(data: kbfactor.Dataset, settings: Settings, place: Path) -> str | None:
    """Returns the cause of a failure. A process gives its memory back, and can die alone."""
    context = multiprocessing.get_context("spawn")
    causes = context.SimpleQueue()
    process = context.Process(target=_try, args=(causes, data, settings, place), daemon=True)
    process.start()
    process.join()
    if not causes.empty():
        return causes.get()
    return f"its process ended with status {process.exitcode}." if process.exitcode else None


def _try(causes: Any, *arguments: Any) -> None:
    try:
        _train(*arguments)
    except (kbfactor.InputError, OSError) as error:
        causes.put(str(error))
    except KeyboardInterrupt:
        sys.exit(1)


def _train(data: kbfactor.Dataset, settings: Settings, place: Path) -> None:
    quiet_tensorflow()
    started = process_time()
    run = kbfactor.train(data, **asdict(settings), progress=False)
    valid_mrr = run.summary["valid_mrr"]
    if valid_mrr is None and len(run.data.ids["valid"]):
        valid_mrr = run.evaluate(split="valid").mrr
    shared = {
        **{name: run.settings[name] for name in ("loss", "joint", "penalty")},
        "epochs": run.summary["epochs"],
        "best_epoch": run.summary["best_epoch"],
        "penalty_trials": run.summary["penalty_trials"],
        "valid_mrr": valid_mrr,
    }
    protocols = ("kbi", "old") if settings.model == "f" else ("kbi",)
    tests = [run.evaluate(sides="tail", protocol=protocol) for protocol in protocols]
    run.save(place, overwrite=True)
    shared |= {"seconds": process_time() - started, "peak_gb": peak_gb()}
    rows = [
        shared | {"protocol": test.protocol, "mrr": test.mrr, "hits@10": test.hits[10]}
        for test in tests
    ]
    write_whole(place / _RESULT, json.dumps(rows, indent=1))
    _say(f"{settings.model} on {data.name}: test MRR {tests[0].mrr:.4f}")


def peak_gb(usage: resource.struct_rusage | None = None) -> float:
    """Of this process, unless the usage of another is given."""
    unit = 1 if sys.platform == "darwin" else 1024
    return (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss * unit / 1e9


def write_whole(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def _say(line: str) -> None:
    click.echo(line, err=True)
