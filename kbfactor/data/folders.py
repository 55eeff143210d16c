"""Which files of a folder, an archive or a list are the splits, and which are lists of edges."""

import re
from collections.abc import Sequence
from pathlib import Path

from kbfactor.data.formats import archives
from kbfactor.data.formats.files import OTHER_ENDINGS, TEXT_ENDINGS, is_data_file, name_parts
from kbfactor.errors import InputError

NEGATIVES = "known_negatives.csv"  # which `kbfactor split` writes beside the splits

# Where a folder has both, a word of the first group comes before one of the second.
_WORDS = {
    "train": (["train"], ["training"]),
    "valid": (["valid", "validation", "dev"], ["val"]),
    "test": (["test"], ["testing"]),
}
_SPLIT_NAME = re.compile(
    r"(.*[-_. ]|)(train|training|valid|validation|dev|val|test|testing)([-_. ].*|2id|)"
)
_NOT_EDGES = re.compile(
    r"(.*[-_.])?(nodes|entities|names|attributes|literals|metadata)|.*(2id|_ids)|(entity|relation)2.*"
)


def stem_of(path: Path) -> str:
    """The name without the endings of its format, its compression and its archive."""
    packing = [ending for ending in archives.ENDINGS if path.name.lower().endswith(ending)]
    plain = Path(path.name[: -len(packing[0])] if packing else path.name)
    stem, ending = name_parts(plain)
    return stem if not packing or ending in TEXT_ENDINGS + OTHER_ENDINGS else plain.name


def split_files(files: Sequence[Path], place: object) -> dict[str, Path]:
    """The file of each split. All are named alike, as `wn-train` and `wn-test` are."""
    named = {
        path: match.groups()
        for path in files
        if (is_data_file(path) or not path.suffix)
        and (match := _SPLIT_NAME.fullmatch(stem_of(path).lower()))
    }
    trains = {(a, b) for a, word, b in named.values() if word.startswith("train")}
    others = {(a, b) for a, word, b in named.values() if not word.startswith("train")}
    if ("", "") in trains or not (trains and others):
        # With no other split beside it, `by_train.csv` is no more than a list of edges.
        forms = {("", "")} if ("", "") in trains else {("", ""), ("", "2id")}
    else:
        forms = trains & others or trains | others
    found = {}
    for split, (usual, rarer) in _WORDS.items():
        ranks = {
            path: (word in rarer, name_parts(path)[1] not in TEXT_ENDINGS)
            for path, (before, word, after) in named.items()
            if word in usual + rarer and (before, after) in forms
        }
        best = [path for path, rank in ranks.items() if rank == min(ranks.values())]
        if len(best) > 1:
            first, second = (
                path if best[0].parent != best[1].parent else path.name for path in best[:2]
            )
            raise InputError(f"{place} holds both {first} and {second}. Keep one {split} file.")
        if best:
            found[split] = best[0]
    return found


def edge_files(files: Sequence[Path]) -> list[Path]:
    """The files that may be lists of edges, in a folder that has no splits."""
    return [
        path
        for path in files
        if is_data_file(path)
        and name_parts(path)[1] != ".json"  # which is more often a folder's settings
        and not _NOT_EDGES.fullmatch(stem_of(path).lower())
    ]
