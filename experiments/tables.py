"""`make bench-tables`: how right and how fast `table types` and `table impute` are."""

import json
import logging
import warnings
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import click
import numpy as np
import pandas as pd
from costs import measured
from nlfm import wine
from pages import table
from planted import planted_table
from records import FOLDER, Report, reported
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import kbfactor
from kbfactor.core.choices import LEVELLED

_DISCRETE = ("categorical", "ordinal", "count")
_PLANTED_SEEDS = range(100, 120)
_HIDDEN = 0.1


def rule_of_thumb(column: pd.Series) -> str:
    values = column.dropna()
    if values.nunique() == 2:
        return "binary"
    if not pd.api.types.is_numeric_dtype(values):
        return "categorical"
    if not (values % 1).any() and np.ptp(values) < 100:
        return "ordinal" if values.nunique() <= 10 else "count"
    return "positive" if values.min() >= 0 else "real"


def labelled(folder: Path) -> dict[str, tuple[pd.DataFrame, dict[str, list[str]]]]:
    """Return each NAME.csv, with its columns' acceptable types from NAME.types.json."""
    found = {}
    for path in sorted(folder.glob("*.types.json")):
        name, columns = path.name.partition(".")[0], json.loads(path.read_bytes())["columns"]
        frame = pd.read_csv(folder / f"{name}.csv", keep_default_na=False, na_values=[""])
        found[name] = frame, {column: label["types"] for column, label in columns.items()}
    return found


def verdicts(frame: pd.DataFrame, truths: dict[str, list[str]], methods: tuple[str, ...]) -> Any:
    found = {m: kbfactor.infer_types(frame, method=m)["type"].tolist() for m in methods}
    found["rule of thumb"] = [rule_of_thumb(frame[name]) for name in frame]
    right = {
        method: [kind in truths[name] for name, kind in zip(frame, kinds, strict=True)]
        for method, kinds in found.items()
    }
    return pd.DataFrame(right, [truths[name][0] for name in frame])


def accuracy_table(right: pd.DataFrame, groups: dict[str, pd.DataFrame]) -> str:
    discrete = right[right.index.isin(_DISCRETE)]
    parts = {**dict(iter(right.groupby(level=0))), "all discrete": discrete, **groups}
    rows = [
        [name, str(len(part)), *map("{:.3f}".format, part.mean())] for name, part in parts.items()
    ]
    balanced = discrete.groupby(level=0).mean().mean()
    rows.append(["mean over the discrete types", "", *map("{:.3f}".format, balanced)])
    return table(["true type", "columns", *right], rows)


def real_types(folder: Path, work: Path) -> str:
    right = {name: verdicts(*pair, ("auto", "gltm")) for name, pair in labelled(folder).items()}
    groups = {f"discrete, {n}": rows[rows.index.isin(_DISCRETE)] for n, rows in right.items()}
    lead = "The share of columns given an acceptable type. The labels are model-labelled."
    return f"## Types of real columns\n\n{lead}\n\n" + accuracy_table(
        pd.concat(right.values()), groups
    )


def planted_types(work: Path) -> str:
    right = []
    for seed in _PLANTED_SEEDS:
        frame = planted_table(seed, rows=(300, 1000)[seed % 2], rank=2 + seed % 4)
        right.append(verdicts(frame, {name: name.split()[:1] for name in frame}, ("auto", "gltm")))
    lead = (
        "From `planted.py`: 300 or 1,000 rows, rank 2 to 5, and 3 to 8 levels with shuffled codes."
    )
    return f"## Types of synthetic columns\n\n{lead}\n\n" + accuracy_table(pd.concat(right), {})


def imputation_scores(
    frame: pd.DataFrame, truths: dict[str, list[str]], methods: tuple[str, ...], seed: int = 0
) -> dict[str, float]:
    hidden = frame.notna() & (np.random.default_rng(seed).random(frame.shape) < _HIDDEN)
    holed = frame.mask(hidden)
    levels = [name for name in frame if truths[name][0] in LEVELLED]
    numbers = [name for name in frame if name not in levels]
    done = {method: kbfactor.impute(holed, method=method, details=True) for method in methods}
    filled = {method: result.table for method, result in done.items()}

    # It gets the text too, as indicators, and columns of one scale.
    texts = holed.select_dtypes(exclude="number")
    marks = [
        pd.get_dummies(column, dtype=float).mask(column.isna(), axis=0)
        for _, column in texts.items()
    ]
    values = holed.drop(columns=texts.columns)
    standard = np.hstack([(values - values.mean()) / values.std(), *marks])
    with warnings.catch_warnings(action="ignore"):
        iterated = IterativeImputer(random_state=0).fit_transform(standard)[:, : values.shape[1]]
    filled["iterative"] = values.std().to_numpy() * iterated + values.mean().to_numpy()
    filled["iterative"] = pd.DataFrame(filled["iterative"], columns=values.columns)
    filled["mode"] = holed.fillna(holed.mode().iloc[0])

    scores = {}
    for method in (*methods, "iterative"):
        errors = ((filled[method][numbers] - frame[numbers]) / frame[numbers].std())[
            hidden[numbers]
        ]
        scores[f"RMSE {method}"] = (errors**2).mean().pow(0.5).mean()
    for method in (*methods, "mode"):
        right = (filled[method][levels] == frame[levels]).astype(float)
        scores[f"right {method}"] = right[hidden[levels]].mean().mean()
    cells = done["auto"].cells.dropna(subset="low")
    true = np.array(
        [frame.at[cell] for cell in zip(cells["row"], cells["column"], strict=True)], float
    )
    inside = (cells["low"] <= true) & (true <= cells["high"])
    return scores | {"in auto's 90% interval": inside[~np.isnan(true)].mean()}


def imputation(folder: Path, work: Path) -> str:
    tables = labelled(folder).items()
    scores = pd.DataFrame({n: imputation_scores(*pair, ("auto", "glfm")) for n, pair in tables}).T
    scores.loc["mean"] = scores.mean()
    rows = [[str(name), *map("{:.3f}".format, row)] for name, row in scores.iterrows()]
    lead = (
        "A tenth of the cells is hidden. RMSE is that of numbers, in standard deviations, and "
        "`right` the share of levels; each is a mean over columns. `iterative` is scikit-learn's "
        "IterativeImputer."
    )
    return f"## Missing values\n\n{lead}\n\n" + table(["table", *scores], rows)


def speed(folder: Path | None, work: Path) -> str:
    kbfactor.infer_types(wine(), method="gltm", gltm_sweeps=2)
    started = perf_counter()
    kbfactor.infer_types(wine(), method="gltm", gltm_sweeps=500)
    rows = [["500 sweeps of GLTM on Wine, in Python", f"{perf_counter() - started:.1f}"]]
    frames = {"planted": planted_table(0, 5000)}
    if folder:
        real = {name: frame for name, (frame, _) in labelled(folder).items()}
        largest = max(real, key=lambda name: real[name].size)
        frames = {largest: real[largest]}
    for name, frame in frames.items():
        for times in (1, 10):
            random, grown = np.random.default_rng(0), pd.concat([frame] * times, ignore_index=True)
            grown.mask(random.random(grown.shape) < _HIDDEN).to_csv(work / "in.csv", index=False)
            for command in (["types"], ["impute", "--out", work / "out.csv", "--overwrite"]):
                seconds = measured("table", *command, work / "in.csv")["seconds"]
                rows.append(
                    [f"table {command[0]}, {len(grown):,} rows of {name}", f"{seconds:.1f}"]
                )
    lead = "Whole commands, with a tenth of the cells empty and numba's cache filled."
    return f"## Speed\n\n{lead}\n\n" + table(["job", "seconds"], rows)


@click.command(help=__doc__)
@click.option("--tables", type=FOLDER, help="Has NAME.csv and NAME.types.json for real tables.")
@reported("tables", "bench-tables")
def main(report: Report, tables: Path | None) -> None:
    report.measure("planted", planted_types)
    if tables:
        report.measure("real", partial(real_types, tables), [tables])
        report.measure("imputation", partial(imputation, tables), [tables])
    report.measure("speed", partial(speed, tables), [tables])
    report.write_page("# Tables", *report.figures().values())


if __name__ == "__main__":
    logging.getLogger("kbfactor").setLevel(logging.ERROR)
    main()
