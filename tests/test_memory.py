"""A model that cannot fit is refused before it is made."""

import resource

import pytest
from conftest import frame

import kbfactor
from kbfactor.training import memory

STAR = {"train": frame(*(f"hub has e{n}" for n in range(12_500)))}  # 205 MB a copy at --dim 2048


def assert_refused(words):
    with pytest.raises(kbfactor.InputError, match=rf"needs 0.8 GB.*{words}.*Lower --dim"):
        kbfactor.train(STAR, model="complex", dim=2048)


def test_the_machines_memory(monkeypatch):
    monkeypatch.setattr("os.sysconf", lambda name: 27_000)
    assert_refused("this machine has 0.7")


def test_ulimit_less_what_the_process_has_mapped(monkeypatch, tmp_path):
    (tmp_path / "statm").write_text(f"{5_300_000_000 // resource.getpagesize()} 0 0")
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (6_000_000_000, -1))
    assert_refused("ulimit -v leaves 0.7")


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "memory.max"), ("4:memory:/job/step", "memory.limit_in_bytes")],
)
def test_the_limit_of_a_control_group_above_the_process(monkeypatch, tmp_path, line, file):
    (tmp_path / "cgroup").write_text(f"1:cpu:/\n{line}\n")
    (own := tmp_path / line.split(":")[1] / "job/step").mkdir(parents=True)
    (own / file).write_text("max\n")
    (own.parent / file).write_text("700000000\n")
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert_refused("container or job may use 0.7")


@pytest.mark.parametrize(("gpu_path", "options"), [("1", {}), ("", {"reciprocal": False})])
def test_a_step_that_copies_its_tables_needs_more(monkeypatch, gpu_path, options):
    monkeypatch.setattr("os.sysconf", lambda name: 32_000)  # enough for the step that does not
    monkeypatch.setenv("KBFACTOR_GPU_PATH", gpu_path)
    with pytest.raises(kbfactor.InputError, match=r"needs 2\.0 GB"):
        kbfactor.train(STAR, model="complex", dim=2048, **options)
