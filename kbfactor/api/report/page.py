"""Gathering what the page says of a run, and writing it."""

from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from kbfactor import __version__
from kbfactor.api.report import drawing
from kbfactor.api.report.reliability import TOP, lead_reliability, reliability
from kbfactor.api.requests import ReportRequest
from kbfactor.core.errors import InputError
from kbfactor.core.files import new_file, records, require_free
from kbfactor.core.text import log_progress, printable
from kbfactor.curation.curator import Curator
from kbfactor.curation.discovery.finder import basis_of_probabilities
from kbfactor.curation.requests import AuditRequest, DiscoverRequest, DuplicatesRequest
from kbfactor.data.statistics import stats
from kbfactor.inference.evaluation import evaluate, follows_paper
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.rankers import ranker_without_nodes
from kbfactor.inference.reasons.wording import short, verb_of
from kbfactor.inference.requests import EvaluateRequest
from kbfactor.ranking.metrics import paired_difference
from kbfactor.ranking.ranks import rank
from kbfactor.reranker.embeddings.model import FORMS, summed
from kbfactor.reranker.weights import WITHOUT_NODES

_BASELINES = {
    "mfreq-relation": "each relation's commonest answers",
    "mfreq-entity": "each entity's commonest partners",
}


def write_report(curator: Curator, request: ReportRequest) -> None:
    """Measure the curator's run, and write the page."""
    predictor = curator.predictor
    out = Path(request.out).expanduser()
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"The report is a web page, so its name must end in .html, not {out.name}."
        )
    run = predictor.run
    require_free(out, request.overwrite, run.data.inputs)
    held = run.data.only(run.settings.target).ids
    split = next((name for name in ("test", "valid") if len(held[name])), None)
    page: dict[str, Any] = {"run": run.overview(), "stats": stats(run.data), "split": split}
    if split:
        log_progress(request.progress, f"Ranking the {split} split, beside the baselines.")
        page |= _accuracy(predictor.blind, split)
    checks = {}
    if split == "test" and predictor.scorer.ranker.calibration:
        checks["predict"] = reliability(predictor.blind.scorer, held["test"])
    if request.top:
        log_progress(request.progress, "Searching for new facts.")
        wanted = DiscoverRequest(top=request.top, explain=True, missing_share=request.missing_share)
        leads = curator.leads(wanted)
        page |= {"facts": records(leads), "basis": basis_of_probabilities(predictor, leads, wanted)}
        if split == "test":
            log_progress(
                request.progress, "Checking their probabilities, with the test facts hidden."
            )
            checks = {"discover": lead_reliability(predictor), **checks}
        page |= _flaws(curator, request)
    page["checks"] = {name: _reliability(bins) for name, bins in checks.items() if len(bins)}
    page["reviewed"] = _reviewed(predictor)
    text = _template().render(
        **page,
        curves=_learning_curves(run.summary.history_table()),
        relation_names=run.data.names.relations,
        short=short,
        verb_of=verb_of,
        draw_path=drawing.path,
        version=__version__,
    )
    with new_file(out, request.overwrite) as staged:
        staged.write_text(text, encoding="utf-8")


def _template() -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("kbfactor.api.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template("page.html")


def _accuracy(predictor: Predictor, split: str) -> dict[str, Any]:
    """Return the run's metrics on a split, beside those of the baselines."""
    measured = evaluate(predictor, EvaluateRequest(split=split))
    data = predictor.data
    ranked = partial(
        rank,
        data,
        split=split,
        sides=measured.sides,
        relation=measured.relation,
        keep_trained=follows_paper(predictor.run),
    )
    baselines = {}
    for name in _BASELINES:
        baseline = FORMS[name](FORMS[name].count(predictor.trained))
        baselines[name] = ranked(summed([baseline.block_scorer], len(data.entities)))
    best = max(baselines, key=lambda name: baselines[name].mrr)
    without = None
    if predictor.run.paths and WITHOUT_NODES in predictor.run.paths.networks:
        plain = predictor.scorer_of(ranker_without_nodes(predictor.run, predictor.graph))
        without = evaluate(predictor, EvaluateRequest(split=split), plain).to_dict()
    return {
        "metrics": measured.to_dict(),
        "without_nodes": without,
        "baselines": {name: result.to_dict() for name, result in baselines.items()},
        "baseline_words": _BASELINES,
        "best_baseline": best,
        "gain": paired_difference(baselines[best].ranks, measured.ranks, 0).loc["mrr"].to_dict(),
        "trained": data.train["relation"].value_counts().to_dict(),
    }


def _flaws(curator: Curator, request: ReportRequest) -> dict[str, Any]:
    """Return the page's doubtful facts and likely duplicates."""
    shown: dict[str, Any] = {"top": request.top, "explain": True, "progress": request.progress}
    pairs = curator.duplicates(DuplicatesRequest(**shown))
    found: dict[str, Any] = {"duplicates": records(pairs)}
    try:
        doubts = curator.audit(
            AuditRequest(relation=curator.predictor.run.settings.target, **shown)
        )
    except InputError as error:  # the graph is too small
        return found | {"doubts": [], "no_doubts": str(error)}
    return found | {"doubts": records(doubts), "no_doubts": "Every fact has been reviewed."}


def _reviewed(predictor: Predictor) -> list[dict[str, Any]]:
    """Return the reviewed leads by relation, with their count and how many were accepted."""
    if (leads := predictor.run.verdicts.leads()).empty:
        return []
    return records(leads.groupby("relation")["is_true"].agg(["size", "sum"]).reset_index())


def _reliability(bins: pd.DataFrame) -> dict[str, Any]:
    return {
        "x": drawing.axis("stated", bins["stated"].tolist(), is_x=True, unit=True),
        "y": drawing.axis("share in the test split", bins["true"].tolist(), is_x=False, unit=True),
        "bins": records(bins),
        "error": np.average((bins["stated"] - bins["true"]).abs(), weights=bins["count"]),
        "top": TOP,
    }


def _learning_curves(history: pd.DataFrame) -> list[tuple[drawing.Axis, drawing.Axis]]:
    curves = []
    for column, title in (("loss", "training loss"), ("valid_mrr", "validation MRR")):
        if len(rows := history.dropna(subset=column)):
            epochs = drawing.axis("epoch", rows["epoch"].tolist(), is_x=True)
            curves.append((epochs, drawing.axis(title, rows[column].tolist(), is_x=False)))
    return curves
