"""`make matching`: duplicates and matches on public data whose true links are known."""

import logging
import string
from collections.abc import Callable
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pandas as pd
from costs import cost_of, measured
from entries import text_table
from pages import NOT_RUN, table
from records import SCRIPTS, Report, chosen_parts, data_folder, reported

import kbfactor
from kbfactor.curation.matching.descriptions import Descriptions
from kbfactor.curation.matching.linking import Links
from kbfactor.curation.matching.model import Known
from kbfactor.data.verdicts import PAIR, as_keys

Pairs = set[tuple[str, ...]]
PERSONS = "splink-historical-50k"
NO_NAMES = "openea-dw-v1"
# What each set was to the design: settings were chosen on the first kind, and not on the second.
SETS = {
    "fodors-zagats": "design",
    "dblp-acm": "held out",
    "abt-buy": "design",
    "oaei-doremus": "design",
    "dbp15k-fr-en": "design",
    "dbp15k-zh-en": "held out",
    NO_NAMES: "design",
    "cora": "design",
    PERSONS: "design",
    "openie-cesi base_test": "held out",
    "openie-cesi ambiguous_test": "held out",
}
_CURATED = {  # the files of facts and of nodes
    "hetionet-sample": ("hetionet-sample/edges.sif.gz", "hetionet-sample/nodes.tsv.gz"),
    "cell": ("releases/cell/old.tsv.gz", "releases/cell/old_nodes.tsv.gz"),
    "evidence": ("releases/evidence/old.tsv.gz", "releases/evidence/old_nodes.tsv.gz"),
}
CLEAN = ("geo", "codex-s", "codex-s with text", "umls", "wn18rr with text", *_CURATED)
PARTS = ("sets", "clean", "relations", "speed", "scale")
_GOOD_ENOUGH = 0.95  # no verdicts are tried above this F1
_BATCHES = 5
_BATCH = 10  # verdicts


class Task(NamedTuple):
    """A set with true links."""

    find: Callable[..., pd.DataFrame]  # takes the verdicts so far, and options
    true: Pairs
    judges: Callable[[str, str], bool]  # whether the truth covers a pair
    everything: dict[str, bool]  # the options that list every likely pair


def rows_of(name: str, file: str) -> pd.DataFrame:
    path = data_folder() / "matching" / name / file
    is_tsv = ".tsv" in file
    quoting = 3 if is_tsv else 0
    return pd.read_csv(
        path, sep="\t" if is_tsv else ",", dtype=str, na_filter=False, quoting=quoting
    )


def pairs_within(clusters: pd.Series) -> Pairs:
    """Return the pairs of ids, which are the index, that have the same value."""
    groups = clusters.index.groupby(clusters).values()
    return {pair for ids in groups for pair in combinations(sorted(ids), 2)}


def sources_of(name: str) -> list[Any]:
    """Return the two sources: a table as its file, and a graph as read, with its nodes."""
    folder = data_folder() / "matching" / name
    sources = []
    for side in ("left", "right"):
        (file,) = folder.glob(f"{side}.*")
        nodes = [*folder.glob(f"{side}_nodes.*")]
        sources.append(file if ".csv" in file.name else kbfactor.load_dataset(file, nodes=nodes))
    return sources


def two_sources(name: str) -> Task:
    links = rows_of(name, "links.tsv.gz")
    sources = sources_of(name)
    given = links[:0] if name != NO_NAMES else links[links["split"] == "train"]
    asked = links.drop(given.index) if name != NO_NAMES else links[links["split"] == "test"]
    given = given[["left", "right"]].set_axis(PAIR, axis=1).assign(verdict="yes")
    linked = set(asked["left"])

    def find(verdicts: pd.DataFrame, **options: Any) -> pd.DataFrame:
        known = pd.concat([given, verdicts])
        return kbfactor.match(*sources, known=known if len(known) else None, **options)

    # In a graph, the truth links only some of the entities that both sources have.
    is_whole = isinstance(sources[0], Path)
    true = {*as_keys(asked[["left", "right"]])}
    return Task(find, true, lambda first, _: is_whole or first in linked, {})


def one_source(name: str, work: Path) -> Task:
    name, _, part = name.partition(" ")
    source: Any = data_folder() / "matching" / name / "records.csv.gz"
    if part:
        source = rows_of(name, f"{part}.tsv.gz")
        clusters = source.groupby("head")["gold_head"].agg(lambda ids: ids.mode()[0])
        source = source[["head", "relation", "tail"]]
    else:
        clusters = rows_of(name, "clusters.tsv.gz").set_index("id")["cluster"]
    store = work / "verdicts.json"
    store.unlink(missing_ok=True)

    def find(verdicts: pd.DataFrame, **options: Any) -> pd.DataFrame:
        if len(verdicts):
            kbfactor.review(source, verdicts, verdicts=store)
        rows = kbfactor.duplicates(source, verdicts=store, **options)
        rows[PAIR] = np.sort(rows[PAIR].to_numpy(object), axis=1)
        return rows

    ids = set(clusters.index)
    return Task(find, pairs_within(clusters), lambda *pair: ids.issuperset(pair), {"all": True})


def f1(found: Pairs, true: Pairs) -> float:
    return 2 * len(found & true) / (len(found) + len(true))


def judged(task: Task, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that the truth covers, with `is_true`."""
    rows = rows[np.array([task.judges(*pair) for pair in as_keys(rows[PAIR])], bool)]
    return rows.assign(is_true=[pair in task.true for pair in as_keys(rows[PAIR])])


def quality(name: str, work: Path) -> dict[str, float]:
    """Return the figures of one set, with no verdicts and perhaps after fifty."""
    has_two = (data_folder() / "matching" / name / "links.tsv.gz").exists()
    task = two_sources(name) if has_two else one_source(name, work)
    verdicts = pd.DataFrame(columns=[*PAIR, "verdict"])
    rows = judged(task, task.find(verdicts, **task.everything))
    figures = {
        "true": len(task.true),
        "claimed": rows["probability"].mean(),
        "precision": rows["is_true"].mean(),
        "recall": rows["is_true"].sum() / len(task.true),
        "f1": f1({*as_keys(rows[PAIR])}, task.true),
    }
    if figures["f1"] < _GOOD_ENOUGH:
        for _ in range(_BATCHES):
            asked = judged(task, task.find(verdicts, uncertain=True, top=1000))[:_BATCH]
            answers = asked[PAIR].assign(verdict=np.where(asked["is_true"], "yes", "no"))
            verdicts = pd.concat([verdicts, answers], ignore_index=True)
        rows = judged(task, task.find(verdicts, **task.everything))
        figures |= {"verdicts": len(verdicts), "after": f1({*as_keys(rows[PAIR])}, task.true)}
    return figures | ({"hits@1": hits_at_1(name)} if name == NO_NAMES else {})


def hits_at_1(name: str) -> float:
    """Return the share of the test entities whose likeliest partner, among all, is the true one."""
    entities = Descriptions([source.with_described() for source in sources_of(name)])
    rows = rows_of(name, "links.tsv.gz")
    left, right = (source.entities for source in entities.sources)
    true = np.column_stack([left.get_indexer(rows["left"]), right.get_indexer(rows["right"])])
    true[:, 1] += len(left)
    links = Links(entities, Known(true[rows["split"] == "train"]))
    best = dict(links.pairs[np.argsort(links.probabilities, kind="stable")].tolist())
    return float(np.mean([best.get(a) == b for a, b in true[rows["split"] == "test"].tolist()]))


def clean(name: str, _work: Path) -> dict[str, int]:
    name, _, with_text = name.partition(" ")
    if name in _CURATED:
        facts, nodes = (data_folder() / file for file in _CURATED[name])
        data = kbfactor.load_dataset(facts, nodes=nodes).with_described()
    else:
        data = kbfactor.load_dataset(name, nodes=text_table(name) if with_text else None)
    return {"entities": len(data.entities), "pairs": len(kbfactor.duplicates(data, all=True))}


def relations(name: str, _work: Path) -> dict[str, Any]:
    """Return the counts of doubled relations, and an even sample of them."""
    if name == "nyt-fb":
        data = kbfactor.load_dataset(name)
    else:
        parts = (f"{kind}_{split}" for kind in ("base", "ambiguous") for split in ("valid", "test"))
        rows = pd.concat(rows_of(name, f"{part}.tsv.gz") for part in parts)
        data = kbfactor.load_dataset(rows[["head", "relation", "tail"]])
    found = kbfactor.duplicates(data, relations=True, all=True)
    sample = found.iloc[np.linspace(0, len(found) - 1, 6).astype(int)]
    return {
        "relations": len(data.relations),
        "pairs": len(found),
        "reversed": int(found["reversed"].sum()),
        "sample": sample[[*PAIR, "probability", "reversed"]].to_numpy(object).tolist(),
    }


def cost_on(records: pd.DataFrame, work: Path) -> dict[str, float]:
    """Return the cost of the whole command, which reads the records and prints all pairs."""
    records.to_csv(work / "records.csv", index=False)
    cost = measured("duplicates", work / "records.csv", "--all", "--quiet", out=work / "pairs.tsv")
    return cost | {"records": len(records)}


def speed(copies: float, work: Path) -> dict[str, float]:
    """Return the cost on a share of the persons, or on several copies in other alphabets."""
    records = rows_of(PERSONS, "records.csv.gz")
    if copies < 1:
        clusters = rows_of(PERSONS, "clusters.tsv.gz").set_index("id")["cluster"].astype(int)
        return cost_on(records[records["id"].map(clusters) % round(1 / copies) == 0], work)
    parts = [records]
    random = np.random.default_rng(0)
    for copy in range(1, int(copies)):
        letters = string.ascii_lowercase
        cipher = str.maketrans(letters, "".join(random.permutation([*letters])))
        other = records.apply(lambda column, cipher=cipher: column.str.translate(cipher))
        parts.append(other.assign(id=f"{copy}-" + records["id"], gender=records["gender"]))
    return cost_on(pd.concat(parts), work)


def splink(python: Path, work: Path) -> dict[str, Any]:
    records = data_folder() / "matching" / PERSONS / "records.csv.gz"
    cost = cost_of(python, SCRIPTS / "peers" / "with_splink.py", records, work)
    true = pairs_within(rows_of(PERSONS, "clusters.tsv.gz").set_index("id")["cluster"])
    pairs = np.sort(pd.read_csv(work / "pairs.csv", dtype=str).to_numpy(object), axis=1)
    clusters = pd.read_csv(work / "clusters.csv", dtype=str).set_index("id")["cluster_id"]
    return cost | {
        "records": len(clusters),
        "version": (work / "version.txt").read_text(),
        "pairs": f1({*map(tuple, pairs)}, true),
        "clusters": f1(pairs_within(clusters), true),
    }


def quality_section(figures: dict[str, Any]) -> list[str]:
    rows = []
    for name, use in SETS.items():
        if found := figures.get(name):
            shares = (f"{found[key]:.3f}" for key in ("f1", "recall", "precision", "claimed"))
            after = f"{found['after']:.3f} ({found['verdicts']})" if "after" in found else ""
            rows.append([name, use, f"{found['true']:,}", *shares, after])
    hits = f"{figures[NO_NAMES]['hits@1']:.3f}" if NO_NAMES in figures else NOT_RUN
    header = ["set", "use", "true pairs", "F1", "recall", "precision", "mean probability"]
    return [
        "## Quality",
        "Each row is `kbfactor match` or `kbfactor duplicates --all` with its defaults. The "
        "figures are of the pairs with a probability of 0.5 or more. If those are right, their "
        "mean equals the precision.",
        table([*header, "F1 after verdicts (how many)"], rows, labels=2),
        "- **Use.** The starting weights and all other settings were chosen with the true links of "
        "the design sets in view, so those rows flatter. The design also saw the validation parts "
        "of openie-cesi. The held-out sets chose no setting. No run sees a true link, but for the "
        "next point.\n"
        f"- **{NO_NAMES}** has no names on one side, and a fifth of its links are given as "
        f"`--known`. It is judged on its test links. Its hits@1, among all entities, is {hits}.\n"
        "- **Two graphs** are judged on the left entities that have a true link, since the truth "
        "leaves others out. The nodes of dbp15k have a machine translation of each name.\n"
        "- **openie-cesi** is judged on distinct heads, whose truth is their commonest entity.\n"
        f"- **Verdicts** are tried where F1 is under {_GOOD_ENOUGH}. The truth answers the first "
        f"{_BATCH} pairs of `--uncertain` that it covers, {_BATCHES} times. They count in the F1.",
    ]


def clean_section(figures: dict[str, Any]) -> list[str]:
    found = {name: figures[name] for name in CLEAN if name in figures}
    rows = [[name, f"{row['entities']:,}", f"{row['pairs']:,}"] for name, row in found.items()]
    return [
        "## Graphs with no known duplicates",
        "Any pair is taken to be a false alarm, though Hetionet has some genes twice. All were "
        "seen during the design. WordNet is the hard case: it gives each sense of a word its own "
        "entity, under the same name.",
        table(["graph", "entities", "pairs at 0.5 or more"], rows),
    ]


def relations_section(figures: dict[str, Any]) -> list[str]:
    sections = [
        "## Doubled relations",
        "`kbfactor duplicates --relations --all`. These sets do not say which relations are one, "
        "so there is no F1. Each sample is evenly spaced, from the top of the list to its end.",
    ]
    for name in ("nyt-fb", "openie-cesi"):
        if found := figures.get(f"relations of {name}"):
            rows = [[a, b, "yes" * back, f"{chance:.2f}"] for a, b, chance, back in found["sample"]]
            sections += [
                f"**{name}** has {found['pairs']:,} likely pairs among {found['relations']:,} "
                f"relations, of which {found['reversed']:,} are reversed.",
                table(["first", "second", "reversed", "probability"], rows, labels=3),
            ]
    return sections


def speed_section(figures: dict[str, Any]) -> list[str]:
    rows = [
        [name, f"{row['records']:,}", f"{row['cpu_seconds']:.1f}", f"{row['peak_gb']:.2f}"]
        for name in ("a tenth", "the persons", "ten copies", "Splink")
        if (row := figures.get(name))
    ]
    peer = "Splink was not run."
    if found := figures.get("Splink"):
        peer = (
            f"Splink {found['version']} has the settings that its documentation chose for this "
            f"data. Its F1 is {found['pairs']:.3f} for its pairs at 0.5, and "
            f"{found['clusters']:.3f} for its clusters at 0.95, which is the example's threshold."
        )
    return [
        "## Speed",
        f"The whole command on {PERSONS}, from the start of Python to the last pair printed. Each "
        "of the ten copies has its letters permuted, so that it holds other persons.",
        table(["run", "records", "processor seconds", "peak GB"], rows),
        peer,
    ]


@click.command(help=__doc__)
@click.option("--parts", default=",".join(PARTS[:-1]), show_default=True, help="Or scale.")
@click.option("--sets", default=",".join(SETS), help="Some of the sets, with commas between.")
@click.option(
    "--splink",
    "python",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The Python of an environment that has Splink, to run it beside.",
)
@reported("matching")
def main(report: Report, parts: str, sets: str, python: Path | None) -> None:
    measurements: dict[str, dict[str, Callable[[Path], Any]]] = {
        "sets": {name: partial(quality, name) for name in chosen_parts(f"{sets},", [*SETS])},
        "clean": {name: partial(clean, name) for name in CLEAN},
        "relations": {
            f"relations of {x}": partial(relations, x) for x in ("nyt-fb", "openie-cesi")
        },
        "speed": {"a tenth": partial(speed, 0.1), "the persons": partial(speed, 1)},
        "scale": {"ten copies": partial(speed, 10)},
    }
    if python:
        measurements["speed"]["Splink"] = partial(splink, python)
    for part in chosen_parts(parts, PARTS):
        for name, function in measurements[part].items():
            report.measure(name, function)
    sections = (quality_section, clean_section, relations_section, speed_section)
    figures = report.figures()
    report.write_page("# Duplicates and matches", *(x for part in sections for x in part(figures)))


if __name__ == "__main__":
    logging.getLogger("kbfactor").setLevel(logging.ERROR)
    main()
