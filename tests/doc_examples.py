"""Runs the examples in the manual and the notebooks.

`python tests/doc_examples.py` writes their current output back into the files. Give it `pages` or
`notebooks` to refresh only those.
"""

import contextlib
import io
import logging
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
import pandas as pd

from kbfactor import cli

ROOT = Path(__file__).resolve().parent.parent
# In this order and in one folder, since the later pages use the tutorial's runs.
_NAMES = (
    "tutorial",
    "questions",
    "evaluation",
    "discovery",
    "curating",
    "write-back",
    "nodes",
    "runs",
    "instant",
)
PAGES = [ROOT / f"docs/{name}.md" for name in _NAMES]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))

_BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```)|(?<=^```pycon\n).*?(?=^```)", re.M | re.S)
_PROMPT = re.compile(r"^((?:\$|>>>) .*(?:\n\.\.\. .*)*)\n", re.M)
_DECIMAL = re.compile(r"[-+]?[\d,]*\d\.\d+(?:e[-+]\d+)?")
# A speed, an epoch at which validation happened to peak, and a DataFrame's row number.
_INCIDENTAL = re.compile(r"[\d,]+(?= triples a second| epochs)|(?<=epoch )\d+|^\d+(?=  )")


class _Terminal(io.TextIOWrapper):
    """The commands print tables to a terminal, and TSV to anything else."""

    def isatty(self):
        return True


class Session:
    """A reader at a prompt. It works in the current folder, where it puts the tutorial's file."""

    def __init__(self):
        shutil.copy(ROOT / "docs/examples/facts.csv", ".")
        self.names = {}
        self.entered = []

    def enter(self, line):
        """What a line that starts with `$ ` or `>>> ` prints: its notes and results."""
        self.entered.append(line)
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


def agree(shown, printed):
    """Whether two outputs have the same words and counts, and nearly the same decimals.

    Training magnifies a processor's rounding, which may swap close rows. Between AVX-512 and AVX2
    it moves the tutorial's metrics and probabilities by up to about 0.03.
    """
    first, second = _lines(shown), _lines(printed)
    return [words for words, _ in first] == [words for words, _ in second] and all(
        math.isclose(a, b, rel_tol=0.1, abs_tol=0.06)
        for (_, ours), (_, theirs) in zip(first, second, strict=True)
        for a, b in zip(ours, theirs, strict=True)
    )


def _lines(output):
    lines = [_INCIDENTAL.sub("", line) for line in output.splitlines()]
    return sorted(
        (_DECIMAL.sub("#", x).split(), [float(n.replace(",", "")) for n in _DECIMAL.findall(x)])
        for x in lines
    )


def refresh_pages():
    session = Session()

    def rerun(block):
        return "".join(f"{line}\n{session.enter(line)}" for line in _PROMPT.findall(block[0]))

    for page in PAGES:
        page.write_text(_BLOCK.sub(rerun, page.read_text("utf-8")), "utf-8")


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
