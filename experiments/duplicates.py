"""`make duplicates`: finding entities that were split in two, with their names disturbed."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import corpus
import numpy as np
import pandas as pd
from entries import text_table
from pages import table
from planting import split_entities
from records import Report, reported
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import kbfactor
from kbfactor.curation.duplicates.finder import WEIGHTS, DuplicateFinder
from kbfactor.data.reading.column_names import COLUMNS

_SHARE = 0.02
_FITTED_ON = ("dbpedia50", "conceptnet100k", "wd-singer", "geo")
Pair = tuple[str, str]


def average_precision(ranked: list[Pair], true: set[Pair]) -> float:
    found = np.array([(min(pair), max(pair)) in true for pair in ranked])
    return float((np.cumsum(found) / np.arange(1, len(found) + 1))[found].sum() / len(true))


def nearest_pairs(rows: np.ndarray, labels: pd.Index, count: int) -> list[Pair]:
    """Return the pairs with the highest cosines, from all pairs. `rows` may be sparse."""
    rows, found = normalize(rows), []
    for start in range(0, len(labels), 1000):
        block = rows[start : start + 1000] @ rows[start:].T
        block = np.triu(block if isinstance(block, np.ndarray) else block.toarray(), 1)
        first, second = np.nonzero(block > (0.4 if len(labels) > 5000 else 0))
        pairs = pd.DataFrame({"first": first + start, "second": second + start})
        found.append(pairs.assign(cosine=block[first, second]).nlargest(count, "cosine"))
    best = pd.concat(found).sample(frac=1, random_state=0).nlargest(count, "cosine")
    return list(zip(labels[best["first"]], labels[best["second"]], strict=True))


def measure(name: str, work: Path) -> list[str]:
    """Return the row of one graph."""
    data = kbfactor.load_dataset(name, nodes=text_table(name))
    facts, names, true = split_entities(
        data.decode(data.known()), {**data.names.entities}, _SHARE, 0
    )
    given = {"names": pd.DataFrame(names.items(), columns=["id", "name"]), "progress": False}
    fit = {"model": "complex", "dim": 100, "epochs": 10, "check_every": 0, "calibrate": False}
    run, count = kbfactor.train({"train": facts}, **given | fit), 10 * len(true)  # type: ignore[arg-type]
    vectors = run.entity_vectors()
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3), dtype=np.float32)
    lists = [
        list(sheet[["first", "second"]].itertuples(index=False, name=None))
        for sheet in (
            run.duplicates(top=count),
            kbfactor.duplicates({"train": facts}, names=given["names"], top=count),
        )
    ]
    lists.append(nearest_pairs(vectors.to_numpy(), vectors.index, count))
    lists.append(
        nearest_pairs(letters.fit_transform(vectors.index.map(names)), vectors.index, count)
    )
    return [name, f"{len(true):,}", *(f"{average_precision(pairs, true):.2f}" for pairs in lists)]


def examples() -> Iterator[pd.DataFrame]:
    """Yield labelled pairs from graphs that are not measured. The first two and geo have names."""
    for seed, name in enumerate(_FITTED_ON):
        if name == "geo":
            facts = (data := kbfactor.load_dataset(name)).decode(data.known())
        else:
            facts = pd.DataFrame(corpus.published_facts(name), columns=COLUMNS)
        labels = np.unique(facts[["head", "tail"]].to_numpy())
        is_named = name in ("geo", *_FITTED_ON[:2])
        names = {label: label.replace("_", " ") for label in labels if is_named}
        # A graph is also given names of one word, so that it has many namesakes.
        short = {label: (name.split() or [label])[0] for label, name in names.items()}
        for overlap, given in ((0, names), (0.9, names), *[(0, short)] * (seed == 0)):
            split, new_names, true = split_entities(facts, given, _SHARE, seed, overlap)
            if overlap and new_names:  # real doubles often keep their name, too
                new_names |= {b: new_names[a] for a, b in sorted(true)[::2] if a in new_names}
            named = pd.DataFrame(new_names.items(), columns=["id", "name"]) if new_names else None
            quick = {"preset": "paper", "model": "mfreq-relation", "progress": False}
            run = kbfactor.train({"train": split}, names=named, **quick)  # type: ignore[arg-type]
            finder = DuplicateFinder(run._predictor())
            pairs = run.data.entities.to_numpy()[ids := finder.candidates()]
            yield finder.features(ids).assign(true=[(min(p), max(p)) in true for p in pairs])


@click.command(help=__doc__)
@click.option("--fit", is_flag=True, help="Print the weights of the logistic model instead.")
@reported("duplicates")
def main(report: Report, fit: bool) -> None:
    if fit:
        rows = pd.concat(examples(), ignore_index=True)
        rows = rows[rows["true"] | (rows.index % 10 == 0)]
        model = LogisticRegression(C=0.3, fit_intercept=False, solver="newton-cholesky")
        model.fit(rows[[*WEIGHTS]], rows["true"], np.where(rows["true"], 1, 10))
        click.echo(dict(zip(WEIGHTS, model.coef_[0].astype(float).round(1).tolist(), strict=True)))
        return
    header = ["data", "pairs", "with a run", "on a file", "vectors' cosine", "string similarity"]
    for name in ("codex-s", "wn18rr"):
        report.measure(name, partial(measure, name), [text_table(name)])
    report.write_page(
        "# Finding duplicates",
        "2% of the entities give half of their facts to a double, whose "
        "name has typing errors, or a word shortened, dropped or moved. A figure is the average "
        "precision of a list ten times as long as the number of true pairs. The first two columns "
        "of figures are `kbfactor duplicates`, with names and no other attribute. The run is "
        "ComplEx with 100 dimensions and 10 epochs. Both references compare all pairs: one by that "
        "run's vectors, and one by the TF-IDF cosine of the names' runs of two and three letters.",
        table(header, report.figures().values()),
    )


if __name__ == "__main__":
    main()
