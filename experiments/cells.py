"""A table's cells: each is one run, trained in a process of its own and kept once it is done."""

import json
import math
import multiprocessing
import os
import re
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
from costs import peak_gb
from records import Measurement, conditions_now, digest, write_text

import kbfactor
from kbfactor.cli import quiet_tensorflow
from kbfactor.core.presets import FROM_DATA, resolve_settings
from kbfactor.core.settings import BASELINES, Settings, split_sum

PRESETS = ("paper", "ijcai")
_RESULT = "cell.json"
_STATISTICS = ("entities", "relations", "triples", "pair_oov_rate", "entity_oov_rate")
_THREAD_COUNTS = ("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")


@dataclass(frozen=True)
class Cell:
    """One run. Its text is its name in the record, and its figures are a row for each protocol."""

    dataset: str
    options: tuple[tuple[str, Any], ...]  # of `kbfactor.train`

    @classmethod
    def of(cls, dataset: str, **given: Any) -> "Cell":
        """Return the cell less the options that repeat its preset, so that it has one name."""
        given = {name: value for name, value in given.items() if value is not None}
        settings = asdict(resolve_settings(**given))
        basic = {name: given[name] for name in ("model", "preset", "loss", "seed") if name in given}
        usual = asdict(resolve_settings(**basic))
        sized = FROM_DATA.get(given["preset"], ())
        changed = (name for name in sorted(given) if settings[name] != usual[name] or name in sized)
        return cls(dataset, tuple((basic | {name: settings[name] for name in changed}).items()))

    @property
    def settings(self) -> Settings:
        """Return the settings, before the data has sized any of them."""
        return resolve_settings(**dict(self.options))

    def __str__(self) -> str:
        (_, model), (_, preset), *others = self.options
        changes = (f"{name} {value}" for name, value in others)
        return ", ".join([f"{model} on {self.dataset}", preset, *changes])


def paper_loss(model: str, dataset: str) -> str:
    """Return the paper's pick of loss, for each part of a sum."""
    return "+".join(
        "mm" if part == "transe" or (part, dataset) == ("distmult", "wn18") else "ll"
        for part in split_sum(model)
    )


@dataclass
class Job:
    """What the user asked for, and in `problems` why any of it is missing.

    A job has either `data`, on which today's code trains, or a `record`, which it only shows.
    """

    datasets: list[str]
    seeds: Sequence[int]
    options: Mapping[str, Any] = field(default_factory=dict)  # of `kbfactor train`, for every cell
    data: dict[str, kbfactor.Dataset] = field(default_factory=dict)
    record: Mapping[str, Measurement] | None = None
    folder: Path = Path()  # for the cells of today's code
    command: str = ""
    both_losses: bool = False
    processes: int = 1  # cells that train at once
    kept_only: bool = False  # train nothing
    shown: dict[str, Measurement] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    failed: bool = False

    @classmethod
    def showing(cls, record: Mapping[str, Measurement], datasets: Sequence[str]) -> "Job":
        """Return the job that shows every seed of a record."""
        seeds = {int(seed) for name in record for seed in re.findall(r", seed (\d+)", name)}
        return cls(list(datasets), sorted(seeds), record=record)

    @property
    def presets(self) -> Sequence[str]:
        return [self.options["preset"]] if "preset" in self.options else PRESETS

    def cells(self, dataset: str, model: str, preset: str, **changes: Any) -> list[Cell]:
        """Return a cell for each seed and loss."""
        given: dict[str, Any] = {"loss": paper_loss(model, dataset) if preset == "paper" else None}
        given |= {**self.options, "preset": preset, **changes}
        # An option that is given for all cells applies to those that can take it.
        parts = split_sum(model)
        if len(parts) == 1:
            given["joint"] = None
        if len(parts) == 1 or "f" not in parts or given.get("joint") == "as":
            given |= {"penalty": None, "pair_negatives": None}
        elif given.get("joint") == "al":
            given["penalty"] = None
        if given.get("joint") == "as" and given["loss"]:
            given["loss"] = split_sum(given["loss"])[0]
        tries_both = self.both_losses and preset == "paper" and model not in BASELINES
        return [
            Cell.of(dataset, **given | {"model": model, "loss": loss, "seed": seed})
            for loss in (("ll", "mm") if tries_both else [given["loss"]])
            for seed in self.seeds
        ]

    def results(self, cells: Iterable[Cell]) -> pd.DataFrame:
        """Return a row for each cell and protocol, after training those that are not yet kept."""
        cells = list(dict.fromkeys(cells))
        if self.record is None:
            waiting = [cell for cell in cells if not self.find(cell)]
            _say(f"{len(cells) - len(waiting)} of {len(cells)} cells are kept in {self.folder}.")
            if not self.kept_only:
                self._train_all(waiting)
        found = {cell: measurement for cell in cells if (measurement := self.find(cell))}
        self.shown |= {str(cell): measurement for cell, measurement in found.items()}
        rows = pd.DataFrame(
            asdict(cell.settings)
            | row
            | {"dataset": cell.dataset, "most_epochs": cell.settings.epochs, "cell": cell}
            for cell, measurement in found.items()
            for row in measurement["figures"]
        )
        if rows.empty:
            raise click.ClickException(" ".join(["No cell was made.", *self.problems]))
        rows.loc[rows["model"].isin(BASELINES), "loss"] = ""
        rows = rows.fillna({"joint": ""}).astype({"valid_mrr": float})
        return _with_best_loss(rows) if self.both_losses else rows

    def find(self, cell: Cell) -> Measurement | None:
        """Return a cell's measurement, if it is finished."""
        if self.record is not None:
            return self.record.get(str(cell))
        file = self.folder_of(cell) / _RESULT
        return json.loads(file.read_bytes()) if file.exists() else None

    def statistics(self, dataset: str) -> dict[str, Any]:
        """Return a data set's `kbfactor.stats`, which are recorded beside the cells."""
        name = f"statistics of {dataset}"
        if self.record is None:
            stats = kbfactor.stats(self.data[dataset])
            figures = {key: stats[key] for key in _STATISTICS}
            self.shown[name] = {"conditions": conditions_now(self.command), "figures": figures}
        elif name in self.record:
            self.shown[name] = self.record[name]
        return self.shown[name]["figures"] if name in self.shown else {}

    def _train_all(self, waiting: Sequence[Cell]) -> None:
        """Train cells side by side, which uses the cores better than one cell's threads do.

        The longest go first, so that the processes end at about the same time.
        """
        started = perf_counter()
        done: list[Cell] = []

        def train(cell: Cell) -> None:
            left = ""
            if work_done := self._work(done):
                seconds = (perf_counter() - started) * (self._work(waiting) / work_done - 1)
                left = f" About {math.ceil(seconds / 60)} min left."
            _say(f"[{waiting.index(cell) + 1}/{len(waiting)}] {cell}.{left}")
            data = self.data[cell.dataset]
            if cause := _train_apart(data, cell, self.folder_of(cell), self.command):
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

    def folder_of(self, cell: Cell) -> Path:
        """Return a folder that is named for the cell's options and facts."""
        data = self.data[cell.dataset]
        facts = {split: triples.tobytes() for split, triples in data.ids.items()}
        key = digest(cell.options, *facts, *facts.values())
        return self.folder / f"{data.name}-{cell.settings.model}-{key}"

    def _work(self, cells: Sequence[Cell]) -> int:
        """Return a rough cost: early stopping decides the epochs, and a baseline only starts."""
        return sum(
            len(self.data[cell.dataset].ids["train"]) * (1 if part in BASELINES else 30)
            for cell in cells
            for part in split_sum(cell.settings.model)
        )


def _with_best_loss(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the loss that did best on validation, for each model."""
    alike = ["preset", "dataset", "model", "joint", "oov"]
    means = rows.groupby([*alike, "loss"], as_index=False)["valid_mrr"].mean()
    best = means.sort_values("valid_mrr", ascending=False, kind="stable").drop_duplicates(alike)
    return rows.merge(best[[*alike, "loss"]])


def _train_apart(data: kbfactor.Dataset, cell: Cell, folder: Path, command: str) -> str | None:
    """Train a cell in a new process, and return the cause if it fails.

    A process gives its memory back, and can die alone.
    """
    context = multiprocessing.get_context("spawn")
    causes = context.SimpleQueue()
    process = context.Process(target=_try, args=(causes, data, cell, folder, command), daemon=True)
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


def _train(data: kbfactor.Dataset, cell: Cell, folder: Path, command: str) -> None:
    quiet_tensorflow()
    started = process_time()
    run = kbfactor.train(data, **dict(cell.options), progress=False)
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
    protocols = ("kbi", "old") if cell.settings.model == "f" else ("kbi",)
    tests = [run.evaluate(sides="tail", protocol=protocol) for protocol in protocols]
    run.save(folder, overwrite=True)
    shared |= {"seconds": process_time() - started, "peak_gb": peak_gb()}
    rows = [
        shared | {"protocol": test.protocol, "mrr": test.mrr, "hits@10": test.hits[10]}
        for test in tests
    ]
    measurement = {"conditions": conditions_now(command), "figures": rows}
    write_text(folder / _RESULT, json.dumps(measurement, indent=1))
    _say(f"{cell.settings.model} on {data.name}: test MRR {tests[0].mrr:.4f}")


def _say(line: str) -> None:
    click.echo(line, err=True)
