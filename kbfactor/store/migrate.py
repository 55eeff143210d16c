"""Bringing a run of an earlier format to today's, in memory, as it is loaded.

The files are never rewritten. Each function here takes one stored document of any format and
returns it as today's writer would have written it, so that no other module knows an earlier one.

| format | what it added |
| --- | --- |
| 2 | sums of models |
| 3 | the re-ranker, calibrations and names |
| 4 | checksums, the names of a network's features, and the run that `--from` named |
| 5 | node data, verdicts, and the pretrained network for unseen entities |
| 6 | the source's own terms, and what the graph lacks; it dropped `link_feature` and `cluster` |

The tables below say what earlier runs did without storing it. Add to them when the format gains a
key, and never change a value.
"""

from copy import deepcopy
from typing import Any

from kbfactor.reranker.weights import PATHS, PRETRAINED
from kbfactor.store.state import UNKNOWN_RUN

FORMAT_VERSION = 6

Document = dict[str, Any]

# Each setting that format 1 lacked, with the value that describes a run from before it.
_SETTINGS = {
    "target": None,
    "minutes": None,
    "joint": None,
    "penalty": None,
    "batch_penalty": False,
    "trial_epochs": 10,
    "oov": "random",
    "l2": 0.0,
    "replacement": False,
    "pair_negatives": None,
    "fresh_negatives": False,
    "aligned_negatives": True,
    "shared_negatives": False,
    "reciprocal": False,
    "regularization": 0.0,
    "light_epoch": False,
    "relation_weight": 0.0,
    "average_weights": False,
    "clip_norm": None,
    "calibrate": False,
    "path_length": 6,
    "path_budget": 20_000,
    "shortlist": 100,
    "rehearsals": 0,
    "node_data": True,
    "text_model": "builtin",
    "partitions": None,
}
# The same for the summary of training.
_TRAINING: Document = {
    "penalty_trials": [],
    "out_of_time": False,
    "from_run": False,
    "started_from": None,
    "first_epochs": None,
    "all_facts": False,
    "paths": None,
    "node_columns": [],
    "restating_columns": [],
    "calibrations": {},
    "discovery": None,
    "walks_held_out": False,  # so that the run's scores stay what they were
}
# The candidate sources of format 3, with their weights.
_SOURCES = {"path rules": 0.4, "rules with a constant": 0.15, "frequency": 0.02, "embeddings": 0.4}
# The inputs of its networks, in order. One that sees no embeddings has only the first 45.
_FEATURES = (
    "prior",
    "place by prior",
    "facts with this answer",
    "degree of the candidate",
    "degree of the given entity",
    "known answers",
    "is the given entity",
    "linked directly",
    "mean answers of the relation",
    "mean answers of its inverse",
    "in a rehearsal",
    "first strength",
    "second strength",
    "third strength",
    "first confidence",
    "second confidence",
    "third confidence",
    "sum of confidences",
    "sum of strengths",
    "sum of strengths by paths",
    "sum of strengths by share of the paths",
    "rules",
    "support of the strongest",
    "paths of the strongest",
    "ends of the strongest",
    "odds at length 1",
    "odds at length 2",
    "odds at length 3",
    "odds beyond",
    "random walk of length 2",
    "random walk of length 3",
    "random walk beyond",
    "paths",
    "first confidence from the given entity's facts",
    "second confidence from the given entity's facts",
    "third confidence from the given entity's facts",
    "sum of confidences from the given entity's facts",
    "sum of squared confidences from the given entity's facts",
    "sum of confidences from the known answers",
    "first confidence from the candidate's facts",
    "second confidence from the candidate's facts",
    "third confidence from the candidate's facts",
    "sum of confidences from the candidate's facts",
    "mean confidence from the candidate's facts",
    "likeness to the known answers",
    "score",
    "score less the shortlist's best",
    "log of the rank by score",
    "score less the known answers' mean",
    "converse score",
    "converse score less the shortlist's best",
    "converse score less the known answers' mean",
    "cosine with the given entity",
    "highest cosine with a known answer",
    "mean cosine with the known answers",
    "highest cosine of the given entity with one that the candidate answers",
    "mean cosine of the given entity with those that the candidate answers",
    "log of a soft count of those that are near",
)


def upgrade_manifest(stored: Document) -> Document:
    """Return the content of `run.json` in today's format."""
    settings = _SETTINGS | stored["settings"]
    # A network that was fitted without the link's features gives them a scale of zero itself.
    settings.pop("link_feature", None)
    training = _upgrade_training(stored["training"])
    return {"checksums": {}} | stored | {"settings": settings, "training": training}


def _upgrade_training(stored: Document) -> Document:
    training = deepcopy(_TRAINING) | stored
    training.pop("cluster", None)
    if training["started_from"] is None:
        may_have_started = training["from_run"] or training["all_facts"]
        training["started_from"] = UNKNOWN_RUN if may_have_started else ""
    if training["discovery"] and "odds" not in training["discovery"]:
        training["discovery"] = _upgrade_discovery(training["discovery"])
    elif training["discovery"]:
        training["discovery"] = {"exceptions": {}} | training["discovery"]
    training["calibrations"] = {
        PRETRAINED if name == "hedged" else name: curve
        for name, curve in training["calibrations"].items()
    }
    return training


def _upgrade_discovery(stored: Document) -> Document:
    """Return `discover`'s earlier curve as a `FactModel` whose odds are not known yet.

    It had four weights for each query, and a constant. The odds counted in full, and today they
    also count within the expected answers, whose weight is a query's first.
    """
    *weights, constant = stored["weights"]
    narrow = weights[:4]
    wide = weights[4:]
    unused = [0.0] * 3
    weights = [*narrow, *unused, *wide, *unused, 1 - narrow[0] - wide[0], 0.0, 0.0, constant]
    is_rough = stored.get("rough", False)
    return {"weights": weights, "is_rough": is_rough, "offsets": stored["offsets"], "odds": {}}


def upgrade_labels(stored: Document) -> Document:
    """Return the content of `labels.json` in today's format.

    Labels keep their stored spelling, since verdicts that were given later are keyed by it.
    """
    stored = {"declarations": {"rules": [], "retired": []}} | stored
    return {"names": {}, "terms": {}} | stored


def upgrade_reranker(stored: Document, preset: str) -> Document:
    """Return the content of `paths.h5`, as `paths_file.read_stored` gives it, in today's format."""
    sources = stored.get("sources", _SOURCES)
    networks = {}
    for name, network in stored["networks"].items():
        features = _FEATURES[: len(network["arrays"]["centres"])]
        networks[name] = {"features": features, "sources": sources, "hedged": False} | network
    # Before there was a pretrained network, an unseen entity was ranked by the run's network for
    # paths alone, hedged. An instant run has only one network, which is the pretrained one.
    if PRETRAINED not in networks and PATHS in networks and preset != "instant":
        networks[PRETRAINED] = networks[PATHS] | {"hedged": True}
    return stored | {"sources": sources, "networks": networks}
