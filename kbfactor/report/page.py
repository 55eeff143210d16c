"""Gathering what the page says of a run, and writing it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from kbfactor import __version__
from kbfactor.data.statistics import stats
from kbfactor.errors import InputError
from kbfactor.outputs import new_file, records, require_free
from kbfactor.ranking.bootstrap import paired_difference
from kbfactor.ranking.ranks import rank
from kbfactor.report import drawing
from kbfactor.report.reliability import TOP, reliability
from kbfactor.run import Run
from kbfactor.text import printable

_BASELINES = {
    "mfreq-relation": "each relation's commonest answers",
    "mfreq-entity": "each entity's commonest partners",
}


def write_report(
    run: Run, out: Path, top: int, overwrite: bool, say: Callable[[str], None]
) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"The report is a web page, so its name must end in .html, not {out.name}."
        )
    require_free(out, overwrite, run.data.inputs)
    held = run.data.only(run.settings["target"]).ids
    split = next((name for name in ("test", "valid") if len(held[name])), None)
    page: dict[str, Any] = {"run": run.summary, "audit": stats(run.data), "split": split}
    if split:
        say(f"Ranking the {split} split, beside the baselines.")
        page |= _accuracy(run, split)
    if split == "test" and run._predictor.calibration:
        page["reliability"] = _reliability(reliability(run._predictor, held["test"]))
    if top:
        say("Searching for new facts.")
        page["facts"] = records(run.discover(top=top, explain=True))
    text = _template().render(
        **page,
        curves=_curves(run.history),
        relation_names=run.data.names.relations,
        draw_path=drawing.path,
        version=__version__,
    )
    with new_file(out, overwrite) as staged:
        staged.write_text(text, encoding="utf-8")


def _template() -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("kbfactor.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template("page.html")


def _accuracy(run: Run, split: str) -> dict[str, Any]:
    from kbfactor.model import Model
    from kbfactor.scorers.base import SCORERS

    own, data = run.evaluate(split=split), run.data
    ranked = partial(rank, data, split=split, sides=own.sides, relation=own.relation)
    baselines = {}
    for name in _BASELINES:
        model = Model([SCORERS[name].for_facts(data.training_facts(), dim=1)])
        baselines[name] = ranked(model.block_scorer(len(data.entities)))
    best = max(baselines, key=lambda name: baselines[name].mrr)
    return {
        "metrics": own.to_dict(),
        "baselines": {name: result.to_dict() for name, result in baselines.items()},
        "baseline_words": _BASELINES,
        "best_baseline": best,
        "gain": paired_difference(baselines[best].ranks, own.ranks, 0).loc["mrr"].to_dict(),
        "trained": data.train["relation"].value_counts().to_dict(),
    }


def _reliability(bins: pd.DataFrame) -> dict[str, Any]:
    return {
        "x": drawing.axis("stated probability", bins["said"].tolist(), True, unit=True),
        "y": drawing.axis("share in the test split", bins["true"].tolist(), False, unit=True),
        "bins": records(bins),
        "error": np.average((bins["said"] - bins["true"]).abs(), weights=bins["count"]),
        "top": TOP,
    }


def _curves(history: pd.DataFrame) -> list[tuple[drawing.Axis, drawing.Axis]]:
    curves = []
    for column, title in (("loss", "training loss"), ("valid_mrr", "validation MRR")):
        if len(rows := history.dropna(subset=column)):
            epochs = drawing.axis("epoch", rows["epoch"].tolist(), True)
            curves.append((epochs, drawing.axis(title, rows[column].tolist(), False)))
    return curves
