"""`--resume` on a run that has already finished. A scheduler may start such a job again."""

import json
import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.errors import InputError
from kbfactor.inference.state import RunState
from kbfactor.settings import split_sum
from kbfactor.store.checkpoint import read_notes
from kbfactor.store.folder import is_run
from kbfactor.training.resume import fingerprint

logger = logging.getLogger(__name__)


def is_finished(place: Path) -> bool:
    return is_run(place) and read_notes(place) is None


def digest(run: RunState | None) -> str:
    """Tells runs apart, wherever their folders are. It is empty for no run."""
    if run is None:
        return ""
    parts = fingerprint(run.data), run.summary.history, run.settings.model, run.settings.seed
    return sha256(json.dumps(parts).encode()).hexdigest()


def require_same_request(
    run: RunState,
    place: Path,
    request: Mapping[str, Any],
    settings: Mapping[str, Any],
    data: Dataset,
    earlier: RunState | None,
) -> None:
    """As with an unfinished run, an option that is left out is taken to be the same."""
    differences = [
        *_other_options(run, request, settings, earlier),
        *_other_data(run, request, data),
    ]
    if differences:
        raise InputError(
            f"{place} holds a finished run that differs in its {differences[0]}, so there is "
            "nothing to resume. Start from it with --from, or replace it with --overwrite."
        )
    logger.warning("%s is already finished.", place)


def _other_options(
    run: RunState, request: Mapping[str, Any], settings: Mapping[str, Any], earlier: RunState | None
) -> Iterator[str]:
    used = asdict(run.settings)
    for name in filter(used.__contains__, request):
        value = "+".join(split_sum(settings[name])) if name == "model" else settings[name]
        if value not in (used[name], "auto"):
            yield f"--{name.replace('_', '-')}"
    is_repeated = request.keys() & {"data", "from_run", "all_facts"}
    if is_repeated and run.summary.all_facts != bool(request.get("all_facts")):
        yield "--all-facts"
    summary = run.summary
    if earlier and summary.started_from != digest(earlier):
        # A run of format 3 does not know which run it started from, only perhaps that it did.
        may_be_same = summary.started_from is None and (summary.from_run or summary.all_facts)
        if not may_be_same:
            yield "--from"


def _node_data(data: Dataset) -> set[tuple[str, ...]]:
    return set() if data.attributes is None else set(data.attributes.itertuples(index=False))


def _other_data(run: RunState, request: Mapping[str, Any], data: Dataset) -> Iterator[str]:
    own = run.data
    if fingerprint(own.merged()) != fingerprint(data.merged()):
        yield "facts"
        return
    if (data.names if "names" in request else own.names | data.names) != own.names:
        yield "names"
    if request.keys() & {"nodes", "attributes"} and _node_data(data) != _node_data(own):
        yield "node data"
    splits_are_given = not data.plan or any(name.startswith("split_") for name in request)
    if splits_are_given and not run.summary.all_facts:
        # Training holds out its own validation facts where the data has none.
        has_valid = len(data.only(run.settings.target).ids["valid"])
        for split in ("valid", "test") if has_valid else ("test",):
            asked = own.encode(getattr(data, split))
            if len(asked) != len(own.ids[split]) or (find_triples(asked, own.ids[split]) < 0).any():
                yield "splits"
