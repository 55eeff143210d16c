"""The sections of ray.md, each from the figures that `partitions.py` returns."""

from typing import Any

from pages import table

_SPLITS = {"valid": "validation", "test": "test"}


def accuracy(figures: dict[str, Any]) -> str:
    rows = [
        [name, _SPLITS[split], *(f"{mrr:.3f}" for mrr in mrrs)]
        for name, splits in figures.items()
        for split, mrrs in splits.items()
    ]
    header = ["data", "split", "one machine", "in 4 partitions"]
    lead = "The MRR of `--model complex` with one seed."
    return f"## Accuracy\n\n{lead}\n\n" + table(header, rows, labels=2)


def speed(figures: dict[str, Any]) -> str:
    jobs = {
        "an epoch": figures["epoch_seconds"],
        f"{figures['shortlists']:,} shortlists": figures["shortlist_seconds"],
    }
    rows = [
        [job, f"{one:.1f}", f"{two:.1f}", f"{one / two:.1f}"] for job, (one, two) in jobs.items()
    ]
    lead = (
        "ComplEx of {dim} dimensions on {facts:,} generated facts, in 4 partitions. The times "
        "include sending the data. On two nodes, {bytes_per_fact:.0f} bytes crossed the network "
        "for each fact trained."
    ).format(**figures)
    if "same_weights" in figures:
        words = "the same as" if figures["same_weights"] else "NOT those"
        lead += f" The weights were {words} on one node."
    header = ["work", "seconds on one node", "on two", "times as fast"]
    return f"## Two nodes against one\n\n{lead}\n\n" + table(header, rows)


def large(figures: dict[str, Any]) -> str:
    forms = {
        "dimensions; partitions": "{dim}; {partitions}",
        "validation MRR after each epoch": "{curve}",
        "seconds for an epoch's rounds": "{epoch_seconds:,.0f}",
        "seconds for all of training": "{seconds:,.0f}",
        "bytes moved for each fact trained": "{bytes_per_fact:,.0f}",
        "the driver's peak, in GB": "{driver_gb:.1f}",
        "a worker's peak, with the shared memory that it has used": "{worker_gb:.1f}",
        "a worker's peak of its own memory": "{worker_private_gb:.1f}",
        "test MRR": "{mrr:.4f} ({mrr_interval[0]:.4f} to {mrr_interval[1]:.4f})",
        "test MRR of mfreq-relation": "{baseline_mrr:.4f}",
    }
    curve = ", ".join(f"{mrr:.4f}" for mrr in figures["valid_mrrs"])
    rows = [[label, form.format(**figures, curve=curve)] for label, form in forms.items()]
    lead = (
        f"`--model complex` on {figures['facts']:,} generated facts among {figures['entities']:,} "
        "entities, stopped once its validation MRR was twice the frequency baseline's. Each of two "
        f"nodes offers {figures['memory'] / 1e9:g} GB to its tasks, and has "
        f"{figures['object_store_memory'] / 1e9:g} GB of shared memory, past which Ray spills to "
        "disk."
    )
    return f"## 27 million facts\n\n{lead}\n\n" + table(["", "measured"], rows)


SECTIONS = {"accuracy": accuracy, "speed": speed, "large": large}
