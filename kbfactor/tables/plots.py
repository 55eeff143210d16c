"""The plot of `table types`: each column's weights, and K during sampling."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kbfactor.core.choices import TYPES
from kbfactor.core.errors import InputError
from kbfactor.core.text import printable

_FORMATS = (".png", ".svg", ".pdf")
_LONGEST_NAME = 40


def require_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"The plot's name must end in {', '.join(_FORMATS)}, not {path.name}.")


def save_types(result: pd.DataFrame, path: Path) -> None:
    """Draw a result of `infer_types` in the file."""
    shown = result[result["type"] != "skipped"]
    figure = Figure((11, 2.2 + 0.22 * len(shown)), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    draw_weights(left, dict(zip(shown["name"], shown["weights"], strict=True)))
    figure.legend(loc="outside upper center", ncols=len(TYPES), frameon=False)
    figure.supxlabel(result.attrs["weights_are"], fontsize="small")
    counts = [step["K"] for step in result.attrs["trace"]]
    right.plot(np.arange(len(counts)) + 1, counts, marker=".")
    right.set(xlabel="sweep of GLFM" if result.attrs["method"] == "auto" else "loop", ylabel="K")
    for axis in (right.xaxis, right.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
        figure.savefig(path)


def draw_weights(axes: Any, weights: Mapping[str, Mapping[str, float]]) -> None:
    """Draw a stacked bar of the types' weights for each name."""
    positions = np.arange(len(weights))
    starts = np.zeros(len(weights))
    for colour, kind in enumerate(TYPES):
        if (sizes := np.array([shares.get(kind, 0) for shares in weights.values()])).any():
            axes.barh(positions, sizes, left=starts, color=f"C{colour}", label=kind)
            starts = starts + sizes
    names = [printable(name)[-_LONGEST_NAME:] for name in weights]
    axes.set_yticks(positions, names, parse_math=False)
    axes.set(xlim=(0, 1), ylim=(len(weights), -1), xlabel="weight")
