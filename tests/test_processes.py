"""What only a fresh process shows: imports, installs, threads and plugins."""

import json
import os
import shutil
import sys
from pathlib import Path
from zipfile import ZipFile

import demo
import forked
import numpy as np
import pytest
from conftest import FAMILY_RUN, FIXTURES, STARTUP, python

import kbfactor
from kbfactor.cli import main

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
def test_only_training_imports_keras(tmp_path):
    script = """
import io, pathlib, sys, numpy, kbfactor
from kbfactor.cli import main
from kbfactor.curation.audit import auditor
from kbfactor.curation.discovery import search
from kbfactor.inference import probabilities
auditor._MAX_DRAWS, auditor._MIN_EXAMPLES = 1, 4000
search._POOL = search._MAX_RANKED = 200
probabilities.QUICK_TRIAL = 40
fixtures = pathlib.Path(sys.argv[1])
pathlib.Path("asked.csv").write_text("child1,parent,?\\nchild1,?,town1\\n")
pathlib.Path("new.csv").write_text("Ada,parent,mother1\\n")
commands = ["--help", "train --help", "stats geo", "split geo --out=o", "evaluate RUN"]
commands += ["predict RUN --queries asked.csv --explain", "score RUN new.csv --facts new.csv"]
commands += ["audit RUN --out doubts.csv", "duplicates RUN"]
commands += ["discover RUN --out new.xlsx", "report RUN --out page.html", "export RUN --out=e"]
pathlib.Path("table.csv").write_text("age,size\\n" + "".join(f"{n},{n * n}.5\\n" for n in range(7)))
commands += ["table types table.csv --plot types.png"]
for command in [*commands, "compare RUN RUN"]:
    words = [sys.argv[2] if word == "RUN" else word for word in command.split()]
    main(words, standalone_mode=False)
for folder in fixtures.glob("format-[12]/*/"):
    run = kbfactor.load(folder)
    run.evaluate(protocol="old" if run.settings["model"].endswith("f") else "kbi")
foods, new_foods = (pathlib.Path(sys.argv[3], name) for name in ("foods.obo", "new_foods.csv"))
kbfactor.discover(foods, nodes=new_foods, explain=True, out="review.csv")
kbfactor.train(foods, preset="instant", out="run").evaluate()
data = kbfactor.load_dataset("geo")
kbfactor.rank(data, lambda queries: numpy.zeros((len(queries), len(data.entities))))
print({"tensorflow", "keras"} & set(sys.modules))
"""
    # With no PATH there is no nvidia-smi, so this also holds on a machine with a GPU.
    variables = {"PATH": "", "KBFACTOR_CACHE": tmp_path / "cache"}
    paths = FIXTURES, FAMILY_RUN, ROOT / "docs/examples"
    assert python("-c", script, *paths, cwd=tmp_path, **variables).endswith("set()\n")


def test_a_closed_standard_output_is_no_error(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdout", None)  # as Python leaves it after `>&-`
    main(["split", "geo", "--out", str(tmp_path)], standalone_mode=False)
    sys.stdout.close()
    assert list(tmp_path.glob("train.*"))


def test_every_public_name_exists():
    assert all(getattr(kbfactor, name).__name__ == name for name in kbfactor.__all__)


@pytest.mark.slow
def test_keras_opens_a_runs_model(saved_run):
    """Keras comes first here. The tests of the wheel and of JAX import in the other orders."""
    script = """
import sys, numpy, keras, kbfactor
print(float(keras.saving.load_model(sys.argv[1])(numpy.array([[0, 1, 2]]))[0]))
"""
    expected = kbfactor.load(saved_run).model(np.array([[0, 1, 2]]))[0]
    shown, _ = forked.Python("-c", script, saved_run / "model.keras").ended()
    assert float(shown) == pytest.approx(float(expected))


@pytest.mark.slow
def test_a_plugin_on_the_command_line(tmp_path):
    shutil.copy(ROOT / "tests/plugin_example.py", tmp_path / "mine.py")

    def command(line, status=0):
        return forked.Python("-m", "kbfactor", *line.split(), cwd=tmp_path).ended(status)

    trained, errors = command(
        "train geo --out run --plugin mine --model gated --loss softplus "
        "--epochs 5 --dim 6 --quiet --json"
    )
    assert errors == ""
    (message,) = command("evaluate run", status=2)[1].splitlines()
    assert "--plugin" in message
    metrics = json.loads(command("evaluate run --plugin mine.py --split valid --json")[0])
    assert metrics["mrr"] == pytest.approx(json.loads(trained)["valid_mrr"])


@pytest.mark.slow
def test_a_read_only_wheel_trains_under_workqueue_with_any_number_of_threads(tmp_path):
    presets = {"distmult": "paper", "f": "paper", "complex": "fast"}
    trained_here = [
        kbfactor.train("geo", model=model, preset=preset, epochs=2, dim=6, progress=False)
        for model, preset in presets.items()
    ]
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT / "kbfactor", source / "kbfactor", ignore=shutil.ignore_patterns("__pycache__")
    )
    for file in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    python("-c", "from setuptools import build_meta; build_meta.build_wheel('..')", cwd=source)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    # The kernels take long to compile, so they are handed over. All other loops must be compiled.
    for file in ROOT.glob("kbfactor/kernels/**/*.nb[ic]"):
        (copy := site / file.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    # Permissions do not bind root, so a file stands wherever numba would make its cache folder.
    for package in site.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    blocked = site / "kbfactor/__pycache__/home"

    script = """
import json, sys, kbfactor
from kbfactor.cli import main, quiet_tensorflow
print(kbfactor.__file__)
quiet_tensorflow()
import tensorflow, keras
from numba.core import event
event.register("numba:compile", compilations := event.RecordingListener())
assert keras.saving.load_model(sys.argv[1]).scorers[0].name == "complex"
for model, preset in json.loads(sys.argv[2]).items():
    options = f"--model={model} --preset={preset} --epochs=2 --dim=6 --out={model} --quiet"
    main(["train", "geo", *options.split()], standalone_mode=False)
modules = {happening.data["dispatcher"].__module__ for _, happening in compilations.buffer}
assert any(module.startswith("kbfactor.ranking") for module in modules)
"""
    threads = {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": 5}
    places = {"HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": ""}
    places["PYTHONPATH"] = f"{site}{os.pathsep}{STARTUP}"
    places["MPLCONFIGDIR"] = tmp_path  # Keras imports Matplotlib, which would complain of HOME
    command = "-c", script, FAMILY_RUN / "model.keras", json.dumps(presets)
    shown = python(*command, cwd=tmp_path, is_quiet=True, **threads, **places)
    assert shown.startswith(str(site))
    assert all(file.is_relative_to(site / "kbfactor/kernels") for file in tmp_path.rglob("*.nbi"))
    for model, here in zip(presets, trained_here, strict=True):
        there = kbfactor.load(tmp_path / model)
        assert there.settings == here.settings
        pairs = zip(here.model.get_weights(), there.model.get_weights(), strict=True)
        assert all(np.array_equal(*pair) for pair in pairs)


@pytest.mark.slow
@pytest.mark.usefixtures("brief_network_fit", "narrow_tower", "short_refit", "small_search")
def test_the_demo_marks_the_true_answers(tmp_path, monkeypatch, capsys):
    def train(data, real=kbfactor.train, **options):
        small = {"dim": 8, "epochs": 1, "path_length": 2, "shortlist": 10, "rehearsals": 0}
        small["path_budget"] = 1000
        return real(data, **options | ({} if "model" in options else small))

    monkeypatch.setattr(kbfactor, "train", train)
    monkeypatch.setattr("kbfactor.curation.discovery.search._POOL", 400)  # it shows eight leads
    monkeypatch.setattr("kbfactor.curation.discovery.search._MAX_RANKED", 600)
    monkeypatch.setattr("kbfactor.curation.audit.auditor._MADE_FOR_EACH_FACT", 4)
    monkeypatch.chdir(tmp_path)
    demo.main()
    shown = capsys.readouterr().out
    assert shown.count("<- true") == shown.count(", ?)") == 5
    assert f"{kbfactor.load(tmp_path / 'runs/demo').evaluate().mrr:.4f}" in shown
    leads, doubts = shown.partition("leads to check")[2].split("likely to be wrong")
    assert "<- hidden" in leads and " such " in leads and doubts.count("<- planted") >= 4
    assert "New facts" in (tmp_path / shown.split()[-1]).read_text("utf-8")


@pytest.mark.slow
def test_results_are_utf8_in_any_locale(tmp_path):
    (tmp_path / "train.txt").write_text(
        "".join(f"a{i}\t近\tb{i}\nb{i}\t近\ta{i}\n" for i in range(5)), "utf-8"
    )
    script = Path(sys.executable).with_name("kbfactor")  # the installed command
    assert "近" in python(script, "stats", tmp_path, PYTHONIOENCODING="ascii")
