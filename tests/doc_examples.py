"""Runs the examples in the manual and the notebooks.

`python tests/doc_examples.py` writes their current output back into the files. Give it `pages` or
`notebooks` to refresh only those.
"""

import contextlib
import io
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import nbformat
import pandas as pd

from kbfactor import cli

ROOT = Path(__file__).resolve().parent.parent
# In this order and in one folder, since the later pages use the runs of the earlier ones.
_NAMES = ("tutorial", "data", "asking", "curating", "training", "runs")
PAGES = [ROOT / f"docs/{name}.md" for name in _NAMES]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))

_BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```)|(?<=^```pycon\n).*?(?=^```)", re.M | re.S)
_PROMPT = re.compile(r"^((?:\$|>>>) .*(?:\n\.\.\. .*)*)\n", re.M)
_DECIMAL = re.compile(r"[-+]?[\d,]*\d\.\d+(?:e[-+]\d+)?")
# A speed, an epoch at which validation happened to peak, and a DataFrame's row number.
_INCIDENTAL = re.compile(r"[\d,]+(?= triples a second| epochs)|(?<=epoch )\d+|^\d+(?=  )")
_HOW_READ = re.compile(r"^\S+: (?:read the columns|of [\d,]+ facts, held out) .*\n", re.M)


class _Terminal(io.TextIOWrapper):
    """The commands print tables to a terminal, and TSV to anything else."""

    def isatty(self):
        return True


class Session:
    """A reader at a prompt. The current folder stands for a clone, with its docs/examples."""

    def __init__(self):
        shutil.copytree(ROOT / "docs/examples", "docs/examples")
        self.names = {}
        self.saved = {}

    def enter(self, line):
        """Return what a line that starts with `$ ` or `>>> ` prints: its notes and results.

        A command that saves a result runs once, even if two pages show it.
        """
        if " --out " not in line:
            return self._run(line)
        if line not in self.saved:
            self.saved[line] = self._run(line)
        return self.saved[line]

    def follow(self, page):
        """Yield what each input of a page prints, as the page shows it.

        A page shows a note on how a file was read or split only the first time.
        """
        notes = set()
        for line, _ in examples(page):
            printed = self.enter(line)
            repeated = notes.intersection(_HOW_READ.findall(printed))
            notes.update(_HOW_READ.findall(printed))
            yield "".join(row for row in printed.splitlines(keepends=True) if row not in repeated)

    def _run(self, line):
        prompt, command = line.replace("\n... ", "\n").split(" ", 1)
        screen = _Terminal(io.BytesIO(), encoding="utf-8", write_through=True)
        notes, logger = logging.StreamHandler(screen), logging.getLogger("kbfactor")
        logger.addHandler(notes)
        try:
            with (
                contextlib.redirect_stdout(screen),
                contextlib.redirect_stderr(io.StringIO()),  # the progress
                pd.option_context("display.width", 120, "display.max_columns", None),
            ):
                if prompt == ">>>":
                    exec(compile(command, "<example>", "single"), self.names)
                elif (words := shlex.split(command, comments=True))[0] == "kbfactor":
                    cli.main(words[1:], standalone_mode=False)
                else:
                    screen.write(subprocess.check_output(words, encoding="utf-8"))
        finally:
            logger.removeHandler(notes)
        return screen.buffer.getvalue().decode()


def examples(page):
    """Each input of a page's `console` and `pycon` blocks, with the output shown under it."""
    for block in _BLOCK.findall(page.read_text("utf-8")):
        _, *parts = _PROMPT.split(block)
        yield from zip(parts[::2], parts[1::2], strict=True)


class _Row(NamedTuple):
    """A line of output, with the indented lines under it."""

    words: list[str]
    figures: list[float]

    def ties_with(self, other):
        pairs = zip(self.figures, other.figures, strict=False)
        return len(self.figures) == len(other.figures) and all(_close(*pair) for pair in pairs)


def agree(shown, printed):
    """Return whether two outputs have the same rows in the same order, up to rounding.

    Words and counts must be equal, and decimals close. Rows may swap only if their decimals tie.
    """
    rows = _rows(shown)
    unmatched = dict(enumerate(_rows(printed)))
    positions = []
    for row in rows:
        same = [n for n, x in unmatched.items() if x.words == row.words and x.ties_with(row)]
        if not same:
            return False
        positions.append(same[0])
        del unmatched[same[0]]
    return not unmatched and all(
        rows[first].figures and rows[first].ties_with(rows[second])
        for first, second in combinations(range(len(rows)), 2)
        if positions[first] > positions[second]
    )


def _close(first, second):
    """Return whether two figures differ by no more than another processor could make them.

    Training magnifies a processor's rounding. Between AVX-512 and AVX2 it moves the tutorial's
    metrics and probabilities by up to about 0.03. A small figure gets a share of its size instead,
    so the manual shows those only from commands that train nothing.
    """
    size = max(abs(first), abs(second))
    if size > 1:  # a mean rank, say
        return abs(first - second) <= 0.1 * size
    last_digit = 0.00015
    return abs(first - second) <= max(last_digit, min(0.05, 0.25 * size))


def _rows(output):
    rows = [_INCIDENTAL.sub("", row) for row in re.split(r"\n(?! )", output.rstrip("\n"))]
    return [
        _Row(
            _DECIMAL.sub("#", row).split(),
            [float(figure.replace(",", "")) for figure in _DECIMAL.findall(row)],
        )
        for row in rows
    ]


def refresh_pages():
    session = Session()
    for page in PAGES:
        write_outputs(page, session.follow(page))


def write_outputs(page, outputs):
    """Put the next of these outputs under each input of a page."""

    def fill(block):
        return "".join(f"{line}\n{next(outputs)}" for line in _PROMPT.findall(block[0]))

    page.write_text(_BLOCK.sub(fill, page.read_text("utf-8")), "utf-8")


def refresh_notebooks():
    import nbclient

    for path in NOTEBOOKS:
        notebook = nbformat.read(path, as_version=4)
        metadata = dict(notebook.metadata)
        nbclient.execute(notebook, cwd=os.getcwd(), record_timing=False)
        notebook.metadata = nbformat.from_dict(metadata)  # without this machine's versions
        for cell in notebook.cells:
            if "outputs" in cell:
                cell.outputs = [x for x in cell.outputs if x.get("name") != "stderr"]
        nbformat.write(notebook, path)


if __name__ == "__main__":
    cli.quiet_tensorflow()
    jobs = {"pages": refresh_pages, "notebooks": refresh_notebooks}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or jobs:
            jobs[name]()
