import ctypes
import gc
import os
import platform
import runpy
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wrapt
from click.testing import CliRunner
from hypothesis import settings

import kbfactor
from kbfactor.cli import main, quiet_tensorflow

# Before TensorFlow loads, so that this process and its children agree whichever test comes first.
quiet_tensorflow()
# The tests' models are tiny, so optimising their compiled steps takes longer than running them.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true",
)
# No test cuts the power, so none need wait for the disk. test_files.py checks what is synced.
os.fsync = os.fstat
# No test sees the user's cache of rules. Those that want a cache name their own.
os.environ["KBFACTOR_CACHE"] = "off"
STARTUP = Path(__file__).with_name("startup")
runpy.run_path(str(STARTUP / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(STARTUP)]))
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@wrapt.when_imported("tensorflow")
def keep_kernels(tensorflow):
    """Setting TensorFlow's seed drops its kernels, and each new model would build them again.

    Keras draws with seeds of its own, so the same settings must give the same run without it.
    """
    tensorflow.random.set_seed = lambda seed: None
    tensorflow.debugging.disable_traceback_filtering()


FIXTURES = Path(__file__).with_name("fixtures")
# The default model on `families()`, for the tests that only ask questions.
FAMILY_RUN = FIXTURES / "format-6/complex+paths"
TOWN_RUN = FIXTURES / "format-6/nodes"  # on `towns()`, with a verdict


def frame(*facts):
    """Facts written as "head relation tail"."""
    return pd.DataFrame([fact.split() for fact in facts], columns=["head", "relation", "tail"])


def as_set(facts):
    return set(map(tuple, facts.to_numpy()))


def write_splits(folder, **splits):
    folder.mkdir(exist_ok=True)
    for split, facts in splits.items():
        facts.to_csv(folder / f"{split}.txt", sep="\t", header=False, index=False)
    return folder


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def random_splits(seed=0, entities=12, relations=3, sizes=(70, 12, 12)):
    """Disjoint splits of random facts. Test also has an entity and a relation of its own."""
    cells = np.random.default_rng(seed).choice(entities**2 * relations, sum(sizes), replace=False)
    ids = zip(*np.unravel_index(cells, (entities, relations, entities)), strict=True)
    facts = [f"e{h} r{r} e{t}" for h, r, t in ids]
    train, valid, test = np.split(facts, np.cumsum(sizes)[:2])
    return {
        "train": frame(*train),
        "valid": frame(*valid),
        "test": frame(*test, "new r0 e1", "e1 r0 newer", "e1 new_relation e2"),
    }


def families(count=150):
    facts = []
    for n in range(count):
        facts += [f"child{n} parent mother{n}", f"mother{n} parent granny{n}"]
        facts += [f"child{n} grandparent granny{n}"]
        facts += [f"{who}{n} lives_in town{n % 15}" for who in ("child", "mother", "granny")]
    rows = frame(*facts).sample(frac=1, random_state=0)
    return {"train": rows[160:], "valid": rows[:100], "test": rows[100:160]}


def towns(count=240, seed=0):
    """Facts that only node data can predict, and that table of nodes.

    A town is in the region that its description names, and is twinned with a town near it.
    """
    random, letters = np.random.default_rng(seed), list("abcdefghiklmnoprstuvw")
    names = ["".join(random.choice(letters, 7)).title() for _ in range(count + 20)]
    regions, places = random.integers(20, size=count), random.uniform(-60, 60, (count // 2, 2))
    places = places.repeat(2, axis=0) + random.normal(0, 0.2, (count, 2))
    nodes = pd.DataFrame({"id": [f"t{n}" for n in range(count)], "name": names[:count]})
    nodes["about"] = [
        f"a town of {random.integers(9999)} people in {names[count + own]}" for own in regions
    ]
    nodes[["north", "east"]] = places.round(4)
    nodes = pd.concat(
        [nodes, pd.DataFrame({"id": [f"r{n}" for n in range(20)], "name": names[count:]})]
    )
    facts = [f"t{n} region r{own}" for n, own in enumerate(regions)]
    facts += [f"t{n} twin t{n + 1}" for n in range(0, count, 2)]
    rows = frame(*facts).sample(frac=1, random_state=0)
    known = frame(*(f"t{n} kind town" for n in range(count)))
    return {
        "train": pd.concat([rows[120:], known]),
        "valid": rows[:60],
        "test": rows[60:120],
    }, nodes


def blind(run):
    """The same run, whose answers do not walk its held-out facts."""
    state = run._state
    return kbfactor.Run(state._replace(summary=replace(state.summary, walks_held_out=False)))


def quick_train(data, **options):
    quick = {"preset": "paper", "epochs": 3, "dim": 6, "negatives": 7, "progress": False}
    return kbfactor.train(data, **quick | options)


def python(*arguments, cwd=None, is_quiet=False, **environment):
    """Standard output of a fresh interpreter, which must succeed, and perhaps print no notice."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0 and not (is_quiet and done.stderr), done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def no_user_data(monkeypatch, request):
    """No test sees the user's data sets, or can reach the real host of downloads."""
    monkeypatch.delenv("KBFACTOR_DATA", raising=False)
    monkeypatch.setattr("pooch.os_cache", lambda _: request.getfixturevalue("tmp_path") / "cache")
    monkeypatch.setattr("kbfactor.data.named.HOST", "nowhere:")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Group and order the files for two workers.

    A worker takes a whole file at a time, since its tests share fixtures. One worker takes all the
    files that fork, since each would have to import TensorFlow once more for them.

    Workers that need one loop at the same time both compile it, so the files that start side by
    side need different loops. The long files follow, so that the workers end together.
    """
    compiling = "review keras_contract kernel training nodes table_types impute audit"
    long = "processes docs serve page paths updating verdict_store"
    turns = {f"test_{name}.py": turn for turn, name in enumerate(f"{compiling} {long}".split())}
    items.sort(key=lambda item: turns.get(item.path.name, len(turns)))
    for item in items:
        group = "forking" if hasattr(item.module, "forked") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_runtest_teardown():
    """Undo what Keras's own input pipeline does to `malloc`, which `as_dataset` describes."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)  # where glibc's own tuning ends
        ctypes.CDLL(None).mallopt(trim_threshold, 2**26)


def pytest_collection_finish():
    gc.freeze()  # what the imports made will never be garbage


def _shorten_trial(patch):
    patch.setattr("kbfactor.training.pipeline.FULL_TRIAL", 300)
    patch.setattr("kbfactor.inference.trial._MAX_ROUNDS", 2)


@pytest.fixture
def short_trial(monkeypatch):
    """Training fits its probabilities to few questions, for tests that need no accurate ones."""
    _shorten_trial(monkeypatch)


@pytest.fixture
def two_threads(monkeypatch):
    """Compiled loops share their work between threads, of which `make test` gives them one."""
    for name, module in [*sys.modules.items()]:
        if name.startswith("kbfactor.") and hasattr(module, "THREADS"):
            monkeypatch.setattr(module, "THREADS", 2)


@pytest.fixture
def short_refit(monkeypatch):
    """As `short_trial`, for a run that fits its probabilities on use: an instant or an old one.

    It does not go with `warm_cache`, which would hand that fit to other tests.
    """
    monkeypatch.setattr("kbfactor.inference.probabilities.QUICK_TRIAL", 40)
    monkeypatch.setattr("kbfactor.inference.trial._MAX_ROUNDS", 2)


@pytest.fixture
def small_search(monkeypatch):
    """A search weighs 2,000 candidates, enough for 1,000 leads, and an audit makes one draw."""
    monkeypatch.setattr("kbfactor.curation.audit.auditor._MAX_DRAWS", 1)
    monkeypatch.setattr("kbfactor.curation.audit.auditor._MIN_EXAMPLES", 4000)
    monkeypatch.setattr("kbfactor.curation.discovery.search._POOL", 2000)


@pytest.fixture(scope="module")
def warm_cache(tmp_path_factory):
    """A graph's rules and probabilities are fitted once in a file of tests, as they are for a user.

    It is not for tests that change how they are fitted, or that compare two fits.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KBFACTOR_CACHE", str(tmp_path_factory.mktemp("warm_cache")))
        yield


@contextmanager
def light_network_fit():
    """The re-ranker takes all its steps, but on small batches, and the trial is short."""
    with pytest.MonkeyPatch.context() as patch:
        _shorten_trial(patch)
        patch.setattr("kbfactor.reranker.fitting.network._BATCH", 16)
        patch.setattr("kbfactor.reranker.fitting.network._MIN_PASSES", 0)
        yield


@pytest.fixture
def brief_network_fit(monkeypatch, short_trial):
    """The re-ranker takes a few steps, for tests that do not need it to be accurate."""
    monkeypatch.setattr("kbfactor.reranker.fitting.network._STEPS_PER_ROOT", 0.2)
    monkeypatch.setattr("kbfactor.reranker.fitting.network._MIN_PASSES", 0)


@pytest.fixture
def narrow_tower(monkeypatch):
    """Text vectors get few dimensions, for tests that train on simple texts."""
    monkeypatch.setattr("kbfactor.reranker.nodes.model._WIDTH", 8)
    monkeypatch.setattr("kbfactor.training.reranker.tower._HIDDEN", 8)


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture(scope="session")
def data():
    return kbfactor.load_dataset(random_splits())


@pytest.fixture(scope="session")
def saved_run(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "run"
    quick_train(data, out=folder)
    return folder
