"""The graphs behind the pretrained re-ranker, and small graphs of many shapes cut from them."""

import gzip
import tarfile
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import click
import graphs
import numpy as np
import pandas as pd
import pooch
from records import data_folder

import kbfactor
from kbfactor.data import named
from kbfactor.data.dataset import Dataset
from kbfactor.data.index import HEAD, RELATION, TAIL, Groups, pack
from kbfactor.data.reading.column_names import COLUMNS


class Published(NamedTuple):
    folder: str  # on the host of the named data sets, pinned to a commit
    files: tuple[str, ...]
    order: tuple[int, int, int]  # the columns of the head, the relation and the tail there
    digest: str  # of its distinct facts in sorted order, so that it holds for any copy


_PLAIN, _RELATION_LAST = (0, 1, 2), (0, 2, 1)
PUBLISHED = {
    "ilpc-small-train": Published(
        "pykeen/ilpc2022/3d0166dc78a91c6f9075e988f7ddaa68b10f3704/data/small",
        ("train.txt",),
        _PLAIN,
        "3636360eaf59fe84dd48c6f183d2fdb2512db38d160d875f690137db46f4645e",
    ),
    "wd-singer": Published(
        "seukgcode/PAAR/3762ad46df5c97876280218bb005ca5443a5feda/data/WD-singer",
        ("train.triples",),
        _RELATION_LAST,
        "5ead0554c22021de35407c5c85a3bc3bf2f86a7b13acafdef432678a749b4828",
    ),
    "dbpedia50": Published(
        "ZhenfengLei/KGDatasets/3f8c12defd62c94cc512a693228906b019ff73b9/DBpedia50",
        ("train.txt",),
        _RELATION_LAST,
        "45638b16b38e695972b75b086de209b50abac588a31b87d295e67e57e6f02dba",
    ),
    "family": Published(
        "LARS-research/RED-GNN/c9badffdfe6b46dd94849ea843734a5b3d830c57/Static/transductive/data/family",
        ("facts.txt", "train.txt"),
        _PLAIN,
        "a0cfc0b215be822fdd25bc4e619de7a3d99b42b7bb521d3c656655fda9d3e574",
    ),
    "kinship": Published(
        "TimDettmers/ConvE/f3c0eb286025410fa5b4c04696c918264163d0ca",
        ("kinship.tar.gz",),
        _PLAIN,
        "6ad2cc7833b7c1354419ffe020b89fcd611b3d9d3dbee8875091cbba1967c935",
    ),
    "conceptnet100k": Published(
        "guojiapub/BiQUE/548de69f803f541b30fc4ab27c6d25632f1a7bf7/src_data/conceptnet-100k",
        ("train",),
        _PLAIN,
        "25ddb76dbe818f6f96e8e1c51720c114110ce3367acecc9e9cce375a81bf03ca",
    ),
}
GENERATED = "generated"
_SIZES = 300, 20_000  # facts in a sample


def triples_of(name: str) -> np.ndarray:
    """Return a graph's facts as ids, (n, 3). Of a data set with splits, only train is used."""
    if name == GENERATED:
        return graphs.generate(graphs.Shape(40_000, 5000, 30)).astype(np.int32)
    if name not in PUBLISHED:
        return kbfactor.load_dataset(name).ids["train"]
    facts = published_facts(name)
    if digest(facts) != PUBLISHED[name].digest:
        raise click.ClickException(f"The facts of {name} do not match their checksum.")
    return Dataset.from_frames({"train": pd.DataFrame(facts, columns=COLUMNS)}, name).ids["train"]


def published_facts(name: str) -> list[tuple[str, ...]]:
    """Return a graph's facts, from `$KBFACTOR_DATA/pretraining/NAME.txt.gz` or a download."""
    source, order = PUBLISHED[name], PUBLISHED[name].order
    copy = data_folder() / "pretraining" / f"{name}.txt.gz"
    if copy.exists():
        contents, order = [gzip.decompress(copy.read_bytes())], _PLAIN
    else:
        contents = [_downloaded(f"{named.HOST}/{source.folder}/{file}") for file in source.files]
    rows = (line.split("\t") for text in contents for line in text.decode().splitlines() if line)
    return sorted({tuple(row[column].strip() for column in order) for row in rows})


def digest(facts: list[tuple[str, ...]]) -> str:
    return sha256("\n".join(map("\t".join, facts)).encode()).hexdigest()


def _downloaded(url: str) -> bytes:
    content = Path(pooch.retrieve(url, None, path=pooch.os_cache("kbfactor"))).read_bytes()
    if not url.endswith(".tar.gz"):
        return content
    with tarfile.open(fileobj=BytesIO(content)) as archive:
        (member,) = (file for file in archive if Path(file.name).name == "train.txt")
        return (archive.extractfile(member) or BytesIO()).read()


def sample(triples: np.ndarray, random: np.random.Generator) -> Dataset:
    """Return a graph of a random size and shape, with some of its facts held out as `valid`."""
    while True:
        facts, relations = triples, np.unique(triples[:, RELATION])
        if random.random() < 0.35:  # few relations, which often leaves a few hubs
            weights = np.sqrt(np.bincount(triples[:, RELATION])[relations])
            count = min(len(relations), int(random.integers(2, 15)))
            kept = random.choice(relations, count, replace=False, p=weights / weights.sum())
            facts = facts[np.isin(facts[:, RELATION], kept)]
        if random.random() < 0.4:  # sparser
            facts = facts[random.random(len(facts)) < random.uniform(0.2, 1)]
        if len(facts) >= _SIZES[0]:
            size = round(np.exp(random.uniform(*np.log(_SIZES))))
            data = _held_out(_neighbourhoods(facts, size, random), random)
            if len(data.ids["valid"]) >= 20:
                return data


def _neighbourhoods(triples: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Return about `size` facts, among the entities that random walks meet."""
    ends = triples[:, [HEAD, TAIL]]
    neighbours = Groups(ends.T.ravel(), ends[:, ::-1].T.ravel())
    is_met, length = np.zeros(ends.max() + 1, bool), int(random.integers(3, 30))
    while (inside := is_met[ends].all(axis=1)).sum() < min(size, 0.9 * len(triples)):
        here = random.choice(ends.ravel(), max(1, size // (40 * length)))
        for _ in range(length):
            is_met[here] = True
            here = neighbours.values[random.integers(*neighbours.spans(here))]
    return triples[inside]


def _held_out(triples: np.ndarray, random: np.random.Generator) -> Dataset:
    """Hold facts out as `valid`. Half of the time, a pair's facts are hidden together."""
    pairs = pack(*np.sort(triples[:, [HEAD, TAIL]], axis=1).T)
    groups = (
        np.unique(pairs, return_inverse=True)[1] if random.random() < 0.5 else np.arange(len(pairs))
    )
    hidden = (random.random(len(triples)) < random.uniform(0.05, 0.25))[groups]
    kept = triples[~hidden]
    is_askable = np.isin(triples[:, [HEAD, TAIL]], kept[:, [HEAD, TAIL]]).all(axis=1)
    hidden &= is_askable & np.isin(triples[:, RELATION], kept[:, RELATION])
    splits = {"train": triples[~hidden], "valid": triples[hidden]}
    frames = {name: pd.DataFrame(ids.astype(str), columns=COLUMNS) for name, ids in splits.items()}
    return Dataset.from_frames(frames, "sample")
