"""Results on standard output: JSON, tables for people, and TSV for pipes."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click
import pandas as pd
from rich.cells import cell_len

from kbfactor.cli.text import printable
from kbfactor.ranking.metrics import Evaluation

_METRICS = ("mrr", "hits@1", "hits@3", "hits@10")
_MOST_INVERSES_SHOWN = 10


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def print_table(rows: Iterable[Sequence[str]], align: str) -> None:
    """Columns padded to one width; `align` has an l or an r for each. Nothing is cut short."""
    table = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = []
        for cell, width, side in zip(row, widths, align, strict=True):
            gap = " " * (width - cell_len(cell))
            cells.append(cell + gap if side == "l" else gap + cell)
        click.echo("  ".join(cells).rstrip())


def print_facts(facts: pd.DataFrame, as_json: bool) -> None:
    if as_json:
        print_json(facts.astype(object).where(facts.notna(), None).to_dict("records"))
    elif sys.stdout.isatty():
        scores = facts["score"].map("{:.4f}".format, na_action="ignore")
        cells = facts.assign(score=scores).astype(object).fillna("")
        align = "".join("r" if column == "score" else "l" for column in facts)
        print_table([list(facts), *cells.to_numpy()], align)
    else:
        facts.to_csv(sys.stdout, sep="\t", index=False, lineterminator="\n")


def print_evaluation(result: Evaluation, by_relation: bool = False) -> None:
    totals = result.to_dict()
    groups = [("all", totals)]
    groups += [(f"{pair} pairs", metrics) for pair, metrics in totals["by_pair"].items()]
    if by_relation:
        groups += totals["by_relation"].items()
    click.echo(
        f"{result.split} split, sides: {result.sides}, protocol: {result.protocol}, "
        f"ties: {result.ties}"
    )
    rows = [
        [
            name,
            f"{m['queries']:,}",
            *(f"{m[key]:.4f}" for key in _METRICS),
            f"{m['mean_rank']:,.1f}",
        ]
        for name, m in groups
    ]
    print_table([["", "queries", *_METRICS, "mean rank"], *rows], "lrrrrrr")


def print_stats(stats: dict[str, Any]) -> None:
    rows = [(name, f"{stats[name]:,}") for name in ("entities", "relations")]
    rows += [(f"{split} triples", f"{count:,}") for split, count in stats["triples"].items()]
    for kind in ("pair", "entity"):
        if (rate := stats[f"{kind}_oov_rate"]) is not None:
            rows.append((f"test triples with an unseen {kind}", f"{rate:.2%}"))
    rows.append(("duplicate rows merged", f"{sum(stats['duplicates'].values()):,}"))
    for splits, count in stats["overlap"].items():
        rows.append((f"in both {splits.replace('_', ' and ')}", f"{count:,}"))
    inverses = stats["inverse_relations"]
    rows.append(("relations with an inverse", f"{len({row['relation'] for row in inverses}):,}"))
    print_table(rows, "lr")
    if inverses:
        click.echo()
        shown = inverses[:_MOST_INVERSES_SHOWN]
        lines = [(row["relation"], row["inverse"], f"{row['share']:.0%}") for row in shown]
        print_table([("relation", "mirrored by", "share"), *lines], "llr")
        if len(inverses) > len(shown):
            click.echo(f"and {len(inverses) - len(shown):,} more; --json lists all")


def print_training(summary: dict[str, Any], out: str) -> None:
    model, joint = summary["settings"]["model"], summary["settings"]["joint"]
    line = f"{model}{f' ({joint})' if joint else ''} on {summary['data']}"
    if summary["epochs"]:
        line += (
            f": {summary['epochs']} epochs at {summary['triples_per_second']:,.0f} triples a "
            f"second ({summary['kernel']} kernel, {summary['device']})"
        )
    click.echo(printable(line))
    if summary["penalty_trials"]:
        click.echo(f"Picked the penalty {summary['settings']['penalty']:g} on validation")
    if summary["valid_mrr"] is not None:
        click.echo(f"Kept epoch {summary['best_epoch']}: valid MRR {summary['valid_mrr']:.4f}")
    click.echo(printable(f"Saved in {out}"))
