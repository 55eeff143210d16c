"""Gathering what the page says of a run, and writing it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from kbfactor import __version__
from kbfactor.data.formats.files import ReadOptions
from kbfactor.data.statistics import stats
from kbfactor.errors import InputError
from kbfactor.inference.context import Context
from kbfactor.inference.discovery.leads import Request, find_leads
from kbfactor.inference.embeddings.model import FORMS, summed
from kbfactor.inference.evaluation import evaluate
from kbfactor.outputs import new_file, records, require_free
from kbfactor.ranking.bootstrap import paired_difference
from kbfactor.ranking.ranks import rank
from kbfactor.report import drawing
from kbfactor.report.reliability import TOP, reliability
from kbfactor.text import printable

_BASELINES = {
    "mfreq-relation": "each relation's commonest answers",
    "mfreq-entity": "each entity's commonest partners",
}


def write_report(
    context: Context, out: Path, top: int, overwrite: bool, say: Callable[[str], None]
) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"The report is a web page, so its name must end in .html, not {out.name}."
        )
    run = context.run
    require_free(out, overwrite, run.data.inputs)
    held = run.data.only(run.settings.target).ids
    split = next((name for name in ("test", "valid") if len(held[name])), None)
    page: dict[str, Any] = {"run": run.overview(), "audit": stats(run.data), "split": split}
    if split:
        say(f"Ranking the {split} split, beside the baselines.")
        page |= _accuracy(context, split)
    if split == "test" and context.predictor.ranker.calibration:
        page["reliability"] = _reliability(reliability(context.predictor, held["test"]))
    if top:
        say("Searching for new facts.")
        request = Request(run.settings.target, top, explain=True)
        leads = find_leads(context, request, ReadOptions(), None, False, lambda line: None)
        page["facts"] = records(leads)
    text = _template().render(
        **page,
        curves=_curves(run.summary.history_table()),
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


def _accuracy(context: Context, split: str) -> dict[str, Any]:
    own, data = evaluate(context, split), context.data
    ranked = partial(rank, data, split=split, sides=own.sides, relation=own.relation)
    baselines = {}
    for name in _BASELINES:
        baseline = FORMS[name](FORMS[name].count(context.trained))
        baselines[name] = ranked(summed([baseline.block_scorer], len(data.entities)))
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
