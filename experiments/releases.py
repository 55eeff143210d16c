"""`make releases`: new terms and doubts, judged by a later release of the same vocabulary."""

import os
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import click
import networkx as nx
import numpy as np
import pandas as pd
from costs import measured
from pages import table
from records import Report, chosen_parts, data_folder, reported

import kbfactor

_SETS = {
    "cell": "is_a",
    "evidence": "is_a",
    "schema-org": "http://www.w3.org/2000/01/rdf-schema#subClassOf",
}
_TRAINED = {"trained": "builtin", "trained with minilm": "minilm"}
_PARTS = ("placing", "trained", "audit", "wordnet", "speed")
_ANSWERS = 150  # to a question. A parent below those counts as a miss.
_DOUBTS = 100
_NEW_TERMS = 400
_BANDS = (0, 0.3, 0.6, 0.9, 1)


class Release(NamedTuple):
    facts: pd.DataFrame
    nodes: pd.DataFrame  # a row for each term, with its `id` first

    @property
    def terms(self) -> set[str]:
        return {*self.facts["head"], *self.facts["tail"]}


def read_table(path: Path, **options: Any) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False, quoting=3, **options)


def read_release(name: str, which: str) -> Release:
    """Return the `old` or the `new` release of a vocabulary."""
    folder = data_folder() / "releases" / name
    if (file := folder / f"{which}.tsv.gz").exists():
        return Release(read_table(file), read_table(folder / f"{which}_nodes.tsv.gz"))
    data = kbfactor.load_dataset(folder / f"{which}.ttl.gz")
    assert data.attributes is not None
    nodes = data.attributes.groupby(["entity", "attribute"])["value"].first().unstack(fill_value="")
    return Release(data.decode(data.known()), nodes.rename_axis("id").reset_index())


def growth(name: str) -> tuple[Release, pd.DataFrame, pd.DataFrame]:
    """Return the old release, the rows of the terms that came later, and those terms' parents."""
    old, new = (read_release(name, which) for which in ("old", "new"))
    parents = new.facts[(new.facts["relation"] == _SETS[name]) & ~new.facts["head"].isin(old.terms)]
    rows = new.nodes[new.nodes["id"].isin(parents["head"])]
    return old, rows, parents[parents["head"].isin(rows["id"])]


def judged_answers(answers: pd.DataFrame, parents: pd.DataFrame, old: Release) -> dict[str, Any]:
    """Return the figures of each new term's answers, which come best first."""
    answers = answers.dropna(subset="tail").merge(parents.assign(true=True), how="left")
    answers["true"] = answers["true"].notna()
    among_old = answers[answers["tail"].isin(old.terms)]
    ranks = among_old.groupby("head").cumcount() + 1
    best = ranks[among_old["true"]].groupby(among_old["head"]).min()
    asked = parents["head"][parents["tail"].isin(old.terms)].nunique()
    first = answers.drop_duplicates("head")
    first_of = dict(zip(first["head"], first["tail"], strict=True))
    return {
        "terms": asked,
        "mrr": (1 / best).sum() / asked,
        "first right": first["true"].mean(),
        "mutual": sum(first_of.get(tail) == head for head, tail in first_of.items()),
    }


def questions(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"head": rows["id"], "relation": _SETS[name], "tail": "?"})


def placing(name: str, work: Path) -> dict[str, Any]:
    """Place the new terms with no training, by `predict` and by `discover --new`."""
    old, rows, parents = growth(name)
    nodes = [old.nodes, rows]
    answers = kbfactor.predict(old.facts, nodes=nodes, queries=questions(name, rows), top=_ANSWERS)
    leads = kbfactor.discover(old.facts, nodes=nodes, new=True, relation=_SETS[name])
    leads = leads[leads["head"].isin(rows["id"])].merge(parents.assign(true=True), how="left")
    leads["true"] = leads["true"].notna()
    bands = leads.groupby(pd.cut(leads["probability"], _BANDS), observed=False)
    graph = nx.DiGraph(zip(leads["head"], leads["tail"], strict=True))
    return judged_answers(answers, parents, old) | {
        "cycles": len([*nx.simple_cycles(graph)]),
        "bands": [
            [len(band), band["probability"].sum(), int(band["true"].sum())] for _, band in bands
        ],
    }


def trained(name: str, text_model: str, work: Path) -> dict[str, Any]:
    """Place the new terms with a run that trained on all of the old release."""
    old, rows, parents = growth(name)
    run = kbfactor.train(
        old.facts, nodes=old.nodes, text_model=text_model, all_facts=True, progress=False
    )
    answers = run.predict_many(questions(name, rows), nodes=rows, top=_ANSWERS)
    return judged_answers(answers, parents, old)


def dropped(name: str, work: Path) -> dict[str, float]:
    """Count the top doubts that the later release neither states nor implies."""
    old, new = (read_release(name, which) for which in ("old", "new"))
    relation = _SETS[name]
    links = new.facts[new.facts["relation"] == relation]
    graph = nx.DiGraph(zip(links["head"], links["tail"], strict=True))

    def count(facts: pd.DataFrame) -> int:
        pairs = zip(facts["head"], facts["tail"], strict=True)
        return sum(h in graph and t in graph and not nx.has_path(graph, h, t) for h, t in pairs)

    audit = partial(kbfactor.audit, old.facts, relation=relation, top=_DOUBTS)
    stated = old.facts[old.facts["relation"] == relation]
    return {
        "with": count(audit(nodes=old.nodes)),
        "without": count(audit()),
        "chance": _DOUBTS * count(stated) / len(stated),
    }


def wordnet(text: str, work: Path) -> float:
    """Return WN18RR's test MRR with no training, with its text as it is, shuffled or left out."""
    nodes = read_table(data_folder() / "text" / "wn18rr.tsv.gz")
    if text == "shuffled":
        nodes["id"] = np.random.default_rng(0).permutation(nodes["id"])
    given = None if text == "none" else nodes
    return kbfactor.train("wn18rr", nodes=given, preset="instant", progress=False).evaluate().mrr


def speed(name: str, options: list[str], work: Path) -> dict[str, float]:
    """Return the cost of a whole `discover` that places a vocabulary's 400 newest terms."""
    if name == "cell":
        facts, nodes = read_release(name, "new")
    else:
        folder = data_folder() / "human-genes"
        facts = read_table(folder / "facts.tsv.gz", names=["head", "relation", "tail"])
        facts = facts[facts["head"].str.startswith("GO:") & facts["tail"].str.startswith("GO:")]
        nodes = read_table(folder / "nodes.tsv.gz", usecols=["id", "name"])
    nodes = nodes[nodes["id"].isin(Release(facts, nodes).terms)]
    new = nodes["id"].sort_values()[-_NEW_TERMS:]
    facts = facts[~facts["head"].isin(new) & ~facts["tail"].isin(new)]
    facts.to_csv(work / "facts.csv", index=False)
    nodes.to_csv(work / "nodes.csv", index=False)
    os.environ["KBFACTOR_CACHE"] = "off"  # so that the rules are mined afresh
    cost = measured("discover", work / "facts.csv", "--nodes", work / "nodes.csv", *options)
    return cost | {"terms": len(nodes) - len(new)}


def page(figures: dict[str, Any]) -> list[str]:
    """Return the page's paragraphs and tables, for those parts that were measured."""

    def rows_of(part: str) -> list[tuple[list[str], Any]]:
        found = [(key.split(", "), value) for key, value in sorted(figures.items())]
        return [(labels[1:], value) for labels, value in found if labels[0] == part]

    placed = [
        [*labels, str(x["terms"]), f"{x['mrr']:.3f}", f"{x['first right']:.0%}", str(x["mutual"])]
        for labels, x in rows_of("placing")
    ]
    bands = [
        [labels[0], *(f"{p:.0f} / {true} of {n}" for n, p, true in x["bands"]), str(x["cycles"])]
        for labels, x in rows_of("placing")
        if "bands" in x
    ]
    doubts = [
        [*labels, str(x["with"]), str(x["without"]), f"{x['chance']:.1f}"]
        for labels, x in rows_of("audit")
    ]
    costs = [
        [
            *labels,
            f"{x['terms']:,}",
            *(f"{x[key]:.1f}" for key in ("seconds", "cpu_seconds", "peak_gb")),
        ]
        for labels, x in rows_of("speed")
    ]
    limits = [f"{low:g} to {high:g}" for low, high in pairwise(_BANDS)]
    return [
        "# New terms and doubts, judged by a later release",
        "The input is an old release of a vocabulary, and the names and definitions of the terms "
        "that a later one added. Settings were chosen on the old releases of `cell` and "
        "`evidence` with their newest terms hidden, and on parts of WordNet, GO and the Human "
        "Phenotype Ontology. `schema-org` played no part in that.",
        "## Placing new terms",
        "The MRR is that of the first right parent among the old terms, for the new terms that "
        "have one. The last two columns count all new terms, and let a new term be the answer. "
        "With the built-in text model, training on a graph this small fits the very network that "
        "is otherwise fitted on the spot.",
        table(
            ["data", "run", "terms", "MRR", "first answer right", "each other's first"],
            placed,
            labels=2,
        ),
        "For the rows of `discover --new` in each band of probability, the next table gives how "
        "many the probabilities expect to be right, and how many the later release states.",
        table(["data", *limits, "cycles"], bands),
        "## Doubts",
        f"These are the facts among the top {_DOUBTS} of `audit` that the later release neither "
        "states nor implies, though it has both terms. Only the hierarchy's facts are listed.",
        table(["data", "with text", "without", "chance"], doubts),
        "## WN18RR with no training",
        table(["text", "test MRR"], [[*labels, f"{x:.3f}"] for labels, x in rows_of("wordnet")]),
        "## Time",
        f"A whole command places the {_NEW_TERMS} terms with the highest ids, and mines the rules "
        "afresh. Without `--new`, it also searches the graph for other missing facts. On a "
        "busy machine, only the processor seconds mean much.",
        table(
            ["data", "command", "old terms", "seconds", "processor seconds", "GB"], costs, labels=2
        ),
    ]


@click.command(help=__doc__)
@click.option("--parts", default=",".join(_PARTS), show_default=True, help="What to measure.")
@reported("releases")
def main(report: Report, parts: str) -> None:
    chosen = chosen_parts(parts, _PARTS)
    for name in _SETS:
        if "placing" in chosen:
            report.measure(f"placing, {name}, no training", partial(placing, name))
        for run, model in _TRAINED.items() if "trained" in chosen and name != "schema-org" else ():
            report.measure(f"placing, {name}, {run}", partial(trained, name, model))
        if "audit" in chosen:
            report.measure(f"audit, {name}", partial(dropped, name))
    for text in ("none", "shuffled", "with") if "wordnet" in chosen else ():
        report.measure(f"wordnet, {text}", partial(wordnet, text))
    if "speed" in chosen:
        for name, options in (("cell", ["--new"]), ("cell", []), ("GO", ["--new"]), ("GO", [])):
            command = " ".join(["discover", *options])
            report.measure(f"speed, {name}, {command}", partial(speed, name, options))
    report.write_page(*page(report.figures()))


if __name__ == "__main__":
    main()
