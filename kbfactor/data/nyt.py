"""NYT+FB (Riedel et al. 2013), which is published as one archive with no usable split."""

import csv
from hashlib import sha256
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.errors import InputError

NAME = "nyt-fb"
ARCHIVE = "naacl2013.txt.zip"
TERMS = (
    "NYT+FB derives from the New York Times corpus, and one of its publishers' pages offers it to "
    "holders of that corpus's licence."
)
_TEST_SIZE = 2377  # 2% of all facts, as in the paper
_VALID_SIZE = 594


def read_splits(archive: Path) -> dict[str, pd.DataFrame]:
    """Hold out a fixed draw of the Freebase facts; textual relations are all for training."""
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
