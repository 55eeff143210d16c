"""`make own-graph`: what the tools for a user's own graph cost and gain."""

from pathlib import Path

import click
import numpy as np
import pandas as pd
from costs import measured
from pages import table
from records import Report, reported

import kbfactor

_UPDATED, _MIRRORED, _TARGET = "codex-s", "codex-s", "CtD"
_GROWTH = 0.05


def timed(*arguments: object) -> float:
    """Return the seconds of a whole command."""
    return measured(*arguments)["seconds"]


def train(out: Path, *arguments: object) -> float:
    return timed("train", *arguments, "--out", out, "--overwrite")


def saved(facts: pd.DataFrame, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    facts.to_csv(path, sep="\t", index=False)
    return path


def gain(first: Path, second: Path, relation: str | None = None) -> list[str]:
    """Return the first's MRR, and the second's gain on it."""
    mrr = kbfactor.compare(first, second, relation=relation)["mrr"]
    return [f"{mrr['first']:.3f}", "{difference:+.3f} ({low:+.3f} to {high:+.3f})".format(**mrr)]


def reading(work: Path) -> str:
    random, count = np.random.default_rng(0), 1_000_000
    rows = []
    for name, entities in (("dense", 50_000), ("sparse", 2_000_000)):
        ids = pd.DataFrame(random.integers([entities, 50, entities], size=(count, 3))).astype(str)
        facts = {"head": "Gene::" + ids[0], "relation": "r" + ids[1], "tail": "Gene::" + ids[2]}
        path = saved(pd.DataFrame(facts), work / f"{name}.tsv")
        seconds = timed("split", path, "--out", work / name, "--overwrite")
        rows.append([f"split, a million facts among {entities:,} ids", f"{seconds:.1f}"])
    rows.append(["stats geo", f"{np.median([timed('stats', 'geo') for _ in range(5)]):.1f}"])
    return "## Reading\n\n" + table(["command", "seconds"], rows)


def mirrors(work: Path) -> str:
    once = kbfactor.load_dataset(_MIRRORED).merged().train
    back = once.rename(columns={"head": "tail", "tail": "head"})
    inverse = pd.concat([once, back.assign(relation=back["relation"] + " inverse")])
    at_random = inverse.sample(frac=1, random_state=0)
    tenth = len(at_random) // 10
    splits = {"test": at_random[:tenth], "valid": at_random[tenth : 2 * tenth]}
    graphs = {
        "once": once,
        "both ways, under one relation": pd.concat([once, back]),
        "both ways, under an inverse relation": inverse,
        "the last, split at random by hand": splits | {"train": at_random[2 * tenth :]},
    }
    rows = [
        [name, f"{kbfactor.train(graph, preset='fast', model='complex').evaluate().mrr:.3f}"]
        for name, graph in graphs.items()
    ]
    lead = f"All facts of `{_MIRRORED}` in one table, with `--model complex`."
    return f"## Edges stored both ways\n\n{lead}\n\n" + table(["stored", "test MRR"], rows)


def updating(work: Path) -> str:
    facts = kbfactor.load_dataset(_UPDATED).merged().train.sample(frac=1, random_state=0)
    train(work / "earlier", saved(facts[: round(len(facts) / (1 + _GROWTH))], work / "earlier.tsv"))
    later = train(work / "later", saved(facts, work / "later.tsv"), "--from", work / "earlier")
    data = kbfactor.load(work / "later").data
    for split in ("train", "valid", "test"):
        saved(getattr(data, split), work / f"splits/{split}.tsv")
    fresh = train(work / "fresh", work / "splits")
    names = ["fresh, MRR", "gain of --from", "fresh, seconds", "--from, seconds"]
    row = [*gain(work / "fresh", work / "later"), f"{fresh:.0f}", f"{later:.0f}"]
    lead = f"The default model on `{_UPDATED}`, after {_GROWTH:.0%} more facts, on the same splits."
    return f"## `--from`\n\n{lead}\n\n" + table(names, [row], labels=0)


def target(work: Path, edges: Path) -> str:
    others = {
        "the default, without a target": [],
        "mfreq-relation": ["--preset", "fast", "--model", "mfreq-relation", "--target", _TARGET],
    }
    seconds, rows = train(work / "aimed", edges, "--target", _TARGET), []
    for number, (name, options) in enumerate(others.items()):
        train(work / str(number), edges, *options)
        rows.append([name, *gain(work / str(number), work / "aimed", _TARGET)])
    aimed = kbfactor.load(work / "aimed").evaluate()
    lead = (
        f"On Hetionet's sample, `--target {_TARGET}` takes {seconds / 60:.1f} minutes, and has an "
        f"MRR of {aimed.mrr:.3f} on its {aimed.queries} test queries."
    )
    return f"## `--target`\n\n{lead}\n\n" + table(["against", "its MRR", "the target's gain"], rows)


@click.command(help=__doc__)
@click.option(
    "--hetionet",
    type=click.Path(exists=True, path_type=Path),
    help="data/edges-5k.sif.gz of github.com/dhimmel/integrate, for the part on --target.",
)
@reported("own_graph", "own-graph", runs="own-graph")
def main(report: Report, hetionet: Path | None) -> None:
    report.measure("reading", reading)
    report.measure("mirrors", mirrors)
    report.measure("updating", updating)
    if hetionet:
        report.measure("target", lambda work: target(work, hetionet), [hetionet])
    report.write_page(
        "# Your own graph",
        "Times are those of whole commands. MRR is filtered, over both sides of the test split. A "
        "gain has its paired 95% interval.",
        *report.figures().values(),
    )


if __name__ == "__main__":
    main()
