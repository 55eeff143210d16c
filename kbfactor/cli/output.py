"""Results on standard output: JSON, tables for people, and TSV for pipes."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click
import pandas as pd
from rich.cells import cell_len

from kbfactor.core.files import records
from kbfactor.core.text import counted, drives_terminal, printable
from kbfactor.ranking.metrics import Evaluation

_METRICS = ("mrr", "hits@1", "hits@3", "hits@10")
_MAX_INVERSES_SHOWN = 10
_MAX_KINDS_SHOWN = 15
_MAX_EXCEPTIONS_SHOWN = 3  # of a rule


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def print_line(line: str) -> None:
    click.echo(printable(line))


def print_result(line: str, document: Any, as_json: bool) -> None:
    """Print a command's result as a line for people, or as JSON."""
    if as_json:
        print_json(document)
    else:
        print_line(line)


def print_table(rows: Iterable[Sequence[str]], align: str) -> None:
    for line in _table_lines(rows, align):
        click.echo(line)


def _table_lines(rows: Iterable[Sequence[str]], align: str) -> Iterator[str]:
    """Yield the rows with their columns padded. `align` has an l or an r for each column."""
    table = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = []
        for cell, width, side in zip(row, widths, align, strict=True):
            gap = " " * (width - cell_len(cell))
            cells.append(cell + gap if side == "l" else gap + cell)
        yield "  ".join(cells).rstrip()


def print_facts(facts: pd.DataFrame, as_json: bool) -> None:
    """Print rows as JSON, as a table on a terminal, or as TSV into a pipe."""
    if as_json:
        print_json(records(facts))
    elif sys.stdout.isatty():
        _print_for_people(facts)
    else:
        flat = facts.drop(columns="evidence", errors="ignore")  # `reason` says it in words
        if "reason" in flat:  # a row stays on one line
            flat["reason"] = [x.replace("\n", " | ") for x in flat["reason"].fillna("")]
        # A pipe often ends on a terminal. Quotes keep tabs and line breaks, but not escapes.
        for column in flat.select_dtypes(exclude=["number", "bool"]):
            texts = (cell for cell in set(flat[column].tolist()) if isinstance(cell, str))
            if escaped := {text: printable(text) for text in texts if drives_terminal(text)}:
                flat[column] = flat[column].replace(escaped)
        flat.to_csv(sys.stdout, sep="\t", index=False, lineterminator="\n")


def _print_for_people(facts: pd.DataFrame) -> None:
    cells = facts.drop(columns=["evidence", "reason"], errors="ignore")
    if len(cells):
        cells = cells.dropna(axis="columns", how="all")  # a terminal has no room to spare
    numbers = cells.filter(["score", "probability", "share", "doubt"]).map(
        "{:.4f}".format, na_action="ignore"
    )
    align = "".join("r" if column in numbers else "l" for column in cells)
    cells = cells.assign(**numbers).astype(object).fillna("").astype(str)
    header, *lines = _table_lines([list(cells), *cells.to_numpy()], align)
    click.echo(header)
    for line, fact in zip(lines, facts.to_dict("records"), strict=True):
        click.echo(line)
        print_reasons(fact)
    if len(facts) and (legend := _legend(facts)):
        click.echo(legend, err=True)


def _legend(rows: pd.DataFrame) -> str | None:
    """Return what the rows' figure is the chance of, if they have one."""
    if "doubt" in rows:
        return "doubt is the chance that the fact is wrong."
    if "probability" in rows:
        event = "the two are the same" if "first" in rows else "the fact is true"
        return f"probability is the chance that {event}."
    return None


def print_reasons(fact: dict[str, Any]) -> None:
    for line in fact["reason"].split("\n") if isinstance(fact.get("reason"), str) else ():
        print_line(f"    {line}")


def print_or_saved(rows: pd.DataFrame, noun: str, out: str | None, as_json: bool) -> None:
    """Print the rows of a search or, if they went to a file, how many they are."""
    if as_json or (len(rows) and not out):
        print_facts(rows, as_json)
    elif len(rows):
        print_line(f"Saved {counted(len(rows), noun)} in {out}")


def print_evaluation(result: Evaluation, by_relation: bool = False) -> None:
    totals = result.to_dict()
    groups = [("all", totals)]
    groups += [(f"{pair} pairs", metrics) for pair, metrics in totals["by_pair"].items()]
    if by_relation:
        groups += totals["by_relation"].items()
    print_line(_choices(totals))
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
    if result.sampled_from:
        interval = "{:.4f} to {:.4f}".format(*result.mrr_interval)
        print_line(
            f"A sample of the {result.sampled_from:,} queries; 95% interval of MRR: {interval}"
        )


def print_comparison(result: dict[str, Any]) -> None:
    print_line(f"{_choices(result)}; {result['queries']:,} queries")
    rows = [["", *result["runs"], "difference", f"{result['confidence']:.0%} interval"]]
    for metric in (*_METRICS, "mean_rank"):
        values = result[metric]
        form = ",.1f" if metric == "mean_rank" else ".4f"
        figures = (
            f"{values['first']:{form}}",
            f"{values['second']:{form}}",
            f"{values['difference']:+{form}}",
        )
        interval = f"{values['low']:+{form}} to {values['high']:+{form}}"
        rows.append([metric.replace("_", " "), *figures, interval])
    print_table(rows, "lrrrr")
    if result["mrr"]["low"] <= 0 <= result["mrr"]["high"]:
        print_line("These queries cannot tell the runs' MRRs apart")
    else:
        print_line(f"{result['runs'][result['mrr']['low'] > 0]} has the higher MRR")


def _choices(result: dict[str, Any]) -> str:
    names = [name for name in ("relation", "sides", "protocol", "ties") if result.get(name)]
    return ", ".join([f"{result['split']} split", *(f"{name}: {result[name]}" for name in names)])


def print_stats(stats: dict[str, Any]) -> None:
    rows = [(name, f"{stats[name]:,}") for name in ("entities", "relations")]
    rows += [(f"{split} triples", f"{count:,}") for split, count in stats["triples"].items()]
    for kind in ("pair", "entity"):
        if (rate := stats[f"{kind}_oov_rate"]) is not None:
            rows.append((f"test triples with an unseen {kind}", f"{rate:.2%}"))
    rows.append(("duplicate rows merged", f"{sum(stats['duplicates'].values()):,}"))
    if stats["mirrored_rate"] is not None:
        rows.append(("test triples mirrored in train", f"{stats['mirrored_rate']:.2%}"))
    for cause, count in stats["set_aside"].items():
        if count:
            rows.append((f"{cause.replace('_', ' ')} set aside", f"{count:,}"))
    if stats["named_entities"]:
        rows.append(("entities with a name", f"{stats['named_entities']:,}"))
    for kind, count in list(stats["kinds"].items())[:_MAX_KINDS_SHOWN]:
        rows.append((f"  of the kind {kind}", f"{count:,}"))
    for splits, count in stats["overlap"].items():
        rows.append((f"in both {splits.replace('_', ' and ')}", f"{count:,}"))
    inverses = stats["inverse_relations"]
    rows.append(("relations with an inverse", f"{len({row['relation'] for row in inverses}):,}"))
    print_table(rows, "lr")
    if inverses:
        click.echo()
        shown = inverses[:_MAX_INVERSES_SHOWN]
        lines = [(row["relation"], row["inverse"], f"{row['share']:.0%}") for row in shown]
        print_table([("relation", "mirrored by", "share"), *lines], "llr")
        if len(inverses) > len(shown):
            click.echo(f"and {len(inverses) - len(shown):,} more; --json lists all")


def print_schema(rules: pd.DataFrame) -> None:
    for rule in rules.itertuples():
        counts = f"support {rule.support:,}, {counted(rule.exceptions, 'exception')}"
        print_line(f"{rule.sentence} ({rule.source}; {counts})")
        for fact in rule.exception_facts[:_MAX_EXCEPTIONS_SHOWN]:
            print_line(f"    {', '.join(fact)}")
        if (unshown := rule.exceptions - _MAX_EXCEPTIONS_SHOWN) > 0:
            print_line(f"    and {unshown:,} more, which --json lists")
    if rules.empty:
        print_line("The file declares no rule, and its facts show none.")
    if retired := rules.attrs["retired"]:
        print_line(f"Retired terms, which are never proposed: {retired:,}")


def print_training(summary: dict[str, Any], out: str) -> None:
    model = summary["settings"]["model"]
    joint = summary["settings"]["joint"]
    line = f"{model}{f' ({joint})' if joint else ''} on {summary['data']}"
    if target := summary["settings"]["target"]:
        line += f", aimed at {target}"
    if summary["epochs"]:
        line += (
            f": {summary['epochs']} epochs at {summary['triples_per_second']:,.0f} triples a "
            f"second ({summary['kernel']} kernel, {summary['device']})"
        )
    print_line(line)
    if summary["penalty_trials"]:
        click.echo(f"Picked the penalty {summary['settings']['penalty']:g} on validation")
    paths = summary["paths"] or {}
    if summary["all_facts"]:
        click.echo("Trained on all facts: none is left to evaluate on")
    elif paths.get("used") and paths["valid_mrr_with"] is not None:
        alone = paths["valid_mrr_without"]
        click.echo(
            f"Re-ranked by {paths['rules']:,} rules: valid MRR {summary['valid_mrr']:.4f}"
            + ("" if alone is None else f", from {alone:.4f} at epoch {summary['best_epoch']}")
        )
    elif summary["valid_mrr"] is not None:
        click.echo(f"Kept epoch {summary['best_epoch']}: valid MRR {summary['valid_mrr']:.4f}")
    if paths and not paths["used"]:
        click.echo("Paths are not used: the embeddings rank alone")
    print_line(f"Saved in {out}")
