"""`make calibration`: are the probabilities true, on graphs whose missing facts are known?"""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import click
import complete_graphs
import numpy as np
import pandas as pd
from pages import table
from records import Report, chosen_parts, data_folder, reported

import kbfactor
from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.data.index import RELATION
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference.instant import instant_run

_GRAPHS = ("geo", "kinship", "umls", "nations", "company", "power-law", *complete_graphs.HELD_OUT)
# The share that is hidden, and whether it is hidden from all relations.
_GAPS = {"0%": (0, True), "2%": (0.02, True), "20%": (0.2, True), "uneven": (0.2, False)}
_TOPS = (100, 300)
_SPARE = 30  # leads, in place of those whose truth is not on record
_LEAST_SHARE = 0.0005  # stands for 0 in --missing-share
_SEED = 1  # `make pretrain` uses others
_ONTOLOGIES = ("cell", "evidence")
_PARTS = ("untrained", "contradictions", "ontologies", "trained")


def _run(facts: Any, is_trained: bool, work: Path) -> kbfactor.Run:
    if is_trained:
        return kbfactor.train(facts, out=work / "run", resume=True, progress=False)
    return kbfactor.Run(instant_run(kbfactor.load_dataset({"train": facts})))


def hidden_facts(name: str, gaps: str, is_trained: bool, work: Path) -> dict[str, Any]:
    """Return the estimated share, and each top's mean probability and share of hidden facts."""
    share, even = _GAPS[gaps]
    left, hidden = complete_graphs.with_hidden(name, share, _SEED, even=even)
    run = _run(left, is_trained, work)

    def tops(leads: pd.DataFrame) -> list[list[float]]:
        is_true = find_triples(run.data.encode(leads), run.data.encode(hidden)) >= 0
        return [[leads["probability"][:top].mean(), is_true[:top].mean()] for top in _TOPS]

    leads = run.discover(top=_TOPS[-1] + _SPARE)
    is_open = complete_graphs.are_unrecorded(name, leads)
    found = {
        "hidden": len(hidden) / (len(hidden) + len(left)),
        "estimate": leads.attrs["missing_share"],
        "tops": tops(leads),
        "recorded": tops(leads[~is_open]) if is_open.any() else None,
    }
    if even:
        told = run.discover(top=_TOPS[-1] + _SPARE, missing_share=max(share, _LEAST_SHARE))
        found["told"] = tops(told[~complete_graphs.are_unrecorded(name, told)])
    return found


def contradictions(is_trained: bool, work: Path) -> dict[str, Any]:
    """Ask `geo` each question that has the one tail which its relation takes."""
    facts = complete_graphs.with_hidden("geo", 0, _SEED)[0]
    run = _run(facts, is_trained, work)
    takes_one = run.data.schema.takes_one("tail", run.data.encode(facts)[:, RELATION])
    questions = facts[takes_one].drop_duplicates(["head", "relation"], keep=False)
    best = run.predict_many(questions.assign(tail="?"), top=1)
    figures = {
        name: [int((best[name] >= 0.8).sum()), best[name].max()]
        for name in ("probability", "share")
    }
    return {"questions": len(questions), **figures}


def later_release(name: str, work: Path) -> dict[str, Any]:
    """Judge an ontology's top leads by what its later release states or implies."""
    old, new = (
        kbfactor.load_dataset(data_folder() / "releases" / name / f"{age}.tsv.gz").merged()
        for age in ("old", "new")
    )
    leads = _run(old.train, False, work).discover(top=_TOPS[0])
    before = old.encode(leads)
    is_needless = old.schema.implied(before) | old.schema.close_cycles(before)
    return {
        "needless": int(is_needless.sum()),
        "sum": leads["probability"].sum(),
        "finds": int((_hold(new, leads) & ~is_needless).sum()),
        "estimate": leads.attrs["missing_share"],
    }


def _hold(data: Dataset, facts: pd.DataFrame) -> np.ndarray:
    """Return whether the data states or implies each fact."""
    triples = data.encode(facts[COLUMNS])
    holds = np.asarray((triples >= 0).all(axis=1))
    holds[holds] = data.contains(triples[holds]) | data.schema.implied(triples[holds])
    return holds


@click.command(help=__doc__)
@click.option("--parts", default=",".join(_PARTS), show_default=True)
@reported("calibration")
def main(report: Report, parts: str) -> None:
    for part in chosen_parts(parts, _PARTS):
        if part == "ontologies":
            for name in _ONTOLOGIES:
                if (folder := data_folder() / "releases" / name).is_dir():
                    report.measure(name, partial(later_release, name), [folder])
                else:
                    click.echo(f"There is no {folder}, so {name} is left out.", err=True)
        elif part == "contradictions":
            for is_trained, word in ((False, "untrained"), (True, "trained")):
                report.measure(f"second answers, {word}", partial(contradictions, is_trained))
        else:
            for name, gaps in product(_GRAPHS, _GAPS):
                measure = partial(hidden_facts, name, gaps, part == "trained")
                report.measure(f"{name}, {part}, {gaps}", measure)
    figures = report.figures()
    report.write_page("# Calibration", *_of_hidden(figures), *_of_others(figures))


def _of_hidden(figures: dict[str, Any]) -> list[str]:
    def error(tops: list[list[float]]) -> str:
        return f"{max(abs(stated - true) for stated, true in tops):.2f}"

    rows: dict[bool, list[list[str]]] = {True: [], False: []}
    for name, found in figures.items():
        for key, remark in (("tops", ""), ("recorded", ", recorded pairs")):
            if tops := found.get(key):
                graph, run, gaps = name.split(", ")
                even = _GAPS[gaps][1]
                cells = [f"{stated:.2f} ({true:.2f})" for stated, true in tops]
                shares = [gaps if even else f"{found['hidden']:.1%}", f"{found['estimate']:.1%}"]
                row = [graph + remark, run, *shares, *cells, error(tops)]
                if even:
                    row.append("" if key == "tops" and found["recorded"] else error(found["told"]))
                rows[even].append(row)
    columns = [f"top {top}" for top in _TOPS]
    header = ["graph", "run", "hidden", "estimate", *columns, "off by"]
    return [
        "## Complete graphs",
        "A share of each graph is hidden, each fact with its inverse facts, and `discover` runs on "
        "the rest. `estimate` is the share that it finds the graph to lack. Each top gives the "
        "leads' mean probability and, in parentheses, the share of them that are true. The last "
        "column is how far off they are when `--missing-share` gives the true share. The first "
        "four graphs are real, and the others are generated. The package's starting weights and "
        "its settings were chosen on the first six, among others, with other seeds. Nothing was "
        "chosen on `league` and `clinic`.",
        table([*header, "if told the share"], rows[True], labels=2),
        "**Kinship is not quite complete.** Each of its 104 people calls each other by exactly one "
        "term, but 26 of those 10,712 pairs have none on record. They look just like hidden pairs, "
        "and a lead for one counts as false, whatever it is. The rows of recorded pairs leave such "
        "leads out.",
        "**Nations is too small to measure closely.** It has 14 entities, so a trial finds few of "
        "its hidden facts. Its leads can be over .10 off even when the share is given.",
        "**What `power-law` lacks cannot be told from the graph.** Its facts are independent "
        "draws, and its generator ends by keeping a random part of them. With a fifth hidden, it "
        "is therefore also a complete graph of that kind, in which no lead is true. The same file "
        "then has two right answers, and no probability is near both. The estimate stays near its "
        "prior of 2%, and a note calls the probabilities rough.",
        "## Uneven gaps",
        "Here a third of the relations, drawn at random, lose 20% of their facts, with their "
        "inverse facts. A relation whose facts hold by chance, as a person's skills do, looks the "
        "same with gaps as without. Only the other relations can show which it is, and here they "
        "may mislead.",
        table(header, rows[False], labels=2),
    ]


def _of_others(figures: dict[str, Any]) -> list[str]:
    seconds = [
        [name.split(", ")[1], f"{found['questions']:,}"]
        + [f"{found[x][0]:,} (highest {found[x][1]:.4f})" for x in ("probability", "share")]
        for name, found in figures.items()
        if "questions" in found
    ]
    releases = [
        [name, f"{x['estimate']:.1%}", str(x["needless"]), f"{x['sum']:.1f}", str(x["finds"])]
        for name, x in figures.items()
        if "finds" in x
    ]
    return [
        "## Second answers",
        "`geo` is asked every question that has the one tail which its relation takes. The counts "
        "are of questions whose best new answer, which contradicts that tail, gets .8 or more.",
        table(["run", "questions", "by probability", "by share"], seconds),
        "## Ontologies",
        "`discover` lists 100 leads from an old release, with no training. A find is a lead that a "
        "later release states or implies, which undercounts the truth.",
        table(
            ["ontology", "estimate", "implied or a cycle", "sum of probabilities", "finds"],
            releases,
        ),
    ]


if __name__ == "__main__":
    main()
