"""Finding the named data sets: in the package, on disk, or by a checked download.

All but one are folders of splits, which are read like a user's. NYT+FB comes as one archive in a
format of its own, which `read_splits` reads.
"""

import csv
import logging
import os
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.data.reading.column_names import COLUMNS

logger = logging.getLogger(__name__)

# NYT+FB
NAME = "nyt-fb"
ARCHIVE = "naacl2013.txt.zip"
TERMS = (
    "NYT+FB derives from the New York Times corpus, and one of its publishers' pages offers it to "
    "holders of that corpus's licence."
)
_TEST_SIZE = 2377  # 2% of all facts, as in the paper
_VALID_SIZE = 594


@dataclass(frozen=True)
class Download:
    path: str  # under HOST, pinned to a commit
    sha256: dict[str, str]  # by file name
    terms: str = ""  # to be accepted before the download


HOST = "https://raw.githubusercontent.com"
_ROTATE = "DeepGraphLearning/KnowledgeGraphEmbedding/2e440e0f9c687314d5ff67ead68ce985dc446e3a/data"
_PYKEEN = "pykeen/pykeen/05c7bbb20c952f3e5e958e694344ace4005b1bbb/src/pykeen/datasets"

DOWNLOADS = {
    "fb15k": Download(
        f"{_ROTATE}/FB15k",
        {
            "train.txt": "f9cdfd2685f6483bd3a499d433919b15d62f0715c6cf18b2ca30c2aa5c47a704",
            "valid.txt": "471929cde9cf74b1caa8348c2b601c8010d6b2f2a56bae49b4ebfd14c9bce855",
            "test.txt": "5b60b4de325482c3368e22d0b7452d465b09a610fea0ce3768d8b1e8b5a7e42a",
        },
    ),
    "fb15k-237": Download(
        "villmow/datasets_knowledge_embedding/9e392453d6804d1f51c13e5650ae58ed48b638d5/FB15k-237",
        {
            "train.txt": "61099230e4439f90885ca9767739e31e8e32f54736fa1c35952b27997bc7c08a",
            "valid.txt": "749cbe9d923bac7b9354da5614ecfed2e0220256d442c3e04a6b303db1f273d9",
            "test.txt": "e2e35e8e6113de220140b6f44dc71a5207b0fc6872d575e874aefe13259b655b",
        },
    ),
    "wn18": Download(
        f"{_ROTATE}/wn18",
        {
            "train.txt": "24c9b02dc57d3ae8ca8467ce355995edee7be8eddc3bd070ee34d3c6fc3c95eb",
            "valid.txt": "13347bfb5e17d1cae003e0bfe29b4716d3ab748e8cfb6af997138d37da3a51dc",
            "test.txt": "d22c19d176d4ba6a6f0d0c6bfce39ab3c16e3b20e1df6f9efe0d9ed86542fa10",
        },
    ),
    "wn18rr": Download(
        f"{_ROTATE}/wn18rr",
        {
            "train.txt": "038612e783c215ee5f3ca9fbfca27b8d0739be1028fe4ee7c174aecf0b83d5df",
            "valid.txt": "453ce7202afa58094a04d2b1560ee2b02660f1c260b32ce6651c8ccedd1028ab",
            "test.txt": "0383bceaaa1096cf3c03ec021ed0048068e2355dbfc0239b292cefdac821cec5",
        },
    ),
    "umls": Download(
        f"{_PYKEEN}/umls",
        {
            "train.txt": "873ef4925516b83e7f6f8cc02b4be51d848828710a7f65a956f0ac4a9e452f35",
            "valid.txt": "025c98f8a4891e2a6582ec5b40ee0d904031edad9c52554522f4b7904820c98e",
            "test.txt": "a7eb529a3d2810fcc96341ccc97c625a5e202f8389673aa6bd317eeebbb79014",
        },
    ),
    "nations": Download(
        f"{_PYKEEN}/nations",
        {
            "train.txt": "0830fa9da8e5bba2ccdaa45b7bdc9130451ba66b09ff2708f35fccaf82473e57",
            "valid.txt": "2b337a62e51a2f45c283eac98a70d21b7e0e102136be1539b2a52c652a7b0530",
            "test.txt": "3971085165b47b6aeaec68058c6d8d98b3005e929db81268410b95ae4db770ab",
        },
    ),
    "codex-s": Download(
        "tsafavi/codex/3132e426c2a6b643b70bad679905a3a6270be440/data/triples/codex-s",
        {
            "train.txt": "64f93b7f314f3936a6f65739721429db3f6a7c8f5a1e1104ec3bb544f7434f59",
            "valid.txt": "3831c0e57daef03c3a18cdd1a72e370b496f696c5218883d35c7d2ab8a6a772c",
            "test.txt": "27127fcb34688c4778e88a39ef3c9b540807da846021e9d9685660ac1838aca1",
        },
    ),
    NAME: Download(
        "wolfe-pack/wolfe/4392ee99a904684da7dfb03c806eafc8770466e8/wolfe-apps/src/main/resources",
        {ARCHIVE: "7c95b22d05ebd68d2a1bd98e18617f6ff07004e742075223c70588b62c19c6ad"},
        TERMS,
    ),
}
NAMES = ("geo", *DOWNLOADS)
GEO = Path(__file__).with_name("geo")


def locate(name: str, accept_terms: bool) -> Path:
    """Return the folder of a named data set, downloaded to the user's cache if need be."""
    if name == "geo":
        return GEO
    if root := os.environ.get("KBFACTOR_DATA"):
        local = Path(root, name).expanduser()
        if local.is_dir():
            return local

    import pooch  # slow to import, and most commands never get here

    download = DOWNLOADS[name]
    folder = pooch.os_cache("kbfactor") / name
    if not all((folder / file).exists() for file in download.sha256):
        if download.terms and not accept_terms:
            raise InputError(
                f"{download.terms} If you may use it, download it with --accept-terms "
                "(in Python, load_dataset(..., accept_terms=True))."
            )
        logger.warning("Downloading %s to %s. %s", name, folder, download.terms)
    pooch.get_logger().setLevel(logging.WARNING)
    for file, checksum in download.sha256.items():
        url = f"{HOST}/{download.path}/{file}"
        try:
            pooch.retrieve(url, f"sha256:{checksum}", fname=file, path=folder)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if type(error) is ValueError else error
            raise InputError(
                f"Cannot download {url}: {cause}. Try again, or put the data set's files in "
                f"$KBFACTOR_DATA/{name}/."
            ) from None
    return folder


def read_splits(archive: Path) -> dict[str, pd.DataFrame]:
    """Read NYT+FB, and hold out a fixed draw of its Freebase facts.

    Its textual relations are all for training.
    """
    try:
        rows = pd.read_csv(
            archive,
            sep="\t",
            names=["relation", "head", "tail", "fold", "truth"],
            dtype=object,
            na_filter=False,
            quoting=csv.QUOTE_NONE,
        )
    except (BadZipFile, ValueError) as error:
        raise InputError(f"Cannot read {archive}: {error}. Download it again.") from None
    facts = rows.loc[rows["truth"] == "1.0", COLUMNS]
    freebase = facts[facts["relation"].str.startswith("REL$")]
    # Ordered by a hash, the draw is the same under every version of every library.
    drawn = freebase.apply(lambda fact: sha256("\t".join(fact).encode()).hexdigest(), axis=1)
    held = drawn.sort_values().index[: _TEST_SIZE + _VALID_SIZE]
    return {
        "train": facts.drop(held),
        "valid": facts.loc[held[_TEST_SIZE:]],
        "test": facts.loc[held[:_TEST_SIZE]],
    }
