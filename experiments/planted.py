"""Tables whose columns have known types, all driven by the same Gaussian row vectors."""

import numpy as np
import pandas as pd

FORMS = (
    "categorical codes",
    "categorical text",
    "ordinal codes",
    "ordinal text",
    "count softplus",
    "count poisson",
    "real",
    "positive",
    "interval",
)


def planted_table(seed: int, rows: int = 500, rank: int = 3, repeats: int = 2) -> pd.DataFrame:
    """Return a table whose columns' names begin with their types. Most codes are shuffled."""
    random = np.random.default_rng(seed)
    vectors = random.standard_normal((rows, rank))
    columns = {
        f"{form} {repeat}": _column(form, vectors, random)
        for repeat in range(repeats)
        for form in FORMS
    }
    return pd.DataFrame(columns)


def _column(form: str, vectors: np.ndarray, random: np.random.Generator) -> np.ndarray:
    size = random.integers(3, 9)
    weights = random.standard_normal((vectors.shape[1], size))
    pseudo = vectors @ weights + random.standard_normal((len(vectors), size))
    y = pseudo[:, 0]
    if form.startswith("categorical"):
        codes = pseudo.argmax(axis=1)
    else:
        shares = np.cumsum(random.dirichlet(np.full(size, 4.0)))[:-1]
        codes = np.searchsorted(np.quantile(y, shares), y)
    labels = np.array(["".join(random.choice(list("bcdfgklmnprst"), 5)) for _ in range(size)])
    softplus = np.logaddexp(0, y)
    forms = {
        "categorical codes": random.permutation(size)[codes] + random.integers(2),
        "categorical text": labels[codes],
        "ordinal codes": codes + random.integers(2),
        "ordinal text": labels[codes],
        "count softplus": np.floor(random.uniform(1, 6) * softplus).astype(int),
        "count poisson": random.poisson(random.uniform(1, 6) * np.exp(y / y.std() / 2)),
        "real": 10 * y + random.normal(),
        "positive": 10 * softplus + 1e-6,
        "interval": 1 / (1 + np.exp(-2 * y / y.std())),
    }
    return forms[form].round(6) if form in ("real", "positive", "interval") else forms[form]
