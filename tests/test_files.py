"""A set of files appears whole or not at all."""

import os
from pathlib import Path

import pytest
from conftest import contents

from kbfactor import InputError
from kbfactor.core.files import atomic_file, atomic_files, new_files

OLD = {"a": "old", "marker": "old", "obsolete": "old"}
NEW = {"a": "new", "marker": "new", "z": "new"}
MOVES = len(OLD) + len(NEW)


def fill(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


def visible(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def test_the_new_set_replaces_the_old_one_and_no_other_file(tmp_path):
    fill(tmp_path, OLD | {"notes": "mine"})
    with new_files(tmp_path, OLD | NEW, overwrite=True) as staging:
        fill(staging, NEW)
    assert visible(tmp_path) == NEW | {"notes": "mine"}
    assert len(contents(tmp_path)) == 4


@pytest.mark.parametrize("is_after", [False, True])
@pytest.mark.parametrize("failing", range(MOVES))
def test_an_interrupt_at_any_move_leaves_the_old_set(tmp_path, monkeypatch, failing, is_after):
    fill(tmp_path, OLD)
    before = contents(tmp_path)
    calls = iter(range(2 * MOVES))

    def replace(source, target):
        fails = next(calls) == failing
        if is_after or not fails:
            os.replace(source, target)
        if fails:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(KeyboardInterrupt), new_files(tmp_path, OLD | NEW, True) as staging:
        fill(staging, NEW)
    assert contents(tmp_path) == before


def test_a_kill_would_leave_no_mix_and_the_marker_only_in_a_whole_set(tmp_path, monkeypatch):
    fill(tmp_path, OLD)
    states = []

    def replace(source, target):
        os.replace(source, target)
        states.append(visible(tmp_path))

    monkeypatch.setattr(Path, "replace", replace)
    with atomic_files(tmp_path, obsolete=OLD, marker="marker") as staging:
        fill(staging, NEW)
    assert len(states) == MOVES
    assert all(len(set(state.values())) <= 1 for state in states)
    assert [state for state in states if "marker" in state] == [NEW]


def test_a_file_is_synced_before_it_replaces_another(tmp_path, monkeypatch):
    path = tmp_path / "a"
    path.write_text("old")
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file), path.read_text())))
    with atomic_file(path) as staged:
        staged.write_text("new")
    assert [(status.st_ino, text) for status, text in synced] == [
        (path.stat().st_ino, "old"),
        (tmp_path.stat().st_ino, "new"),
    ]


def test_a_folder_with_the_name_of_an_output_is_kept(tmp_path):
    (tmp_path / "a").mkdir()
    fill(tmp_path / "a", OLD)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="is a folder"), new_files(tmp_path, NEW, True) as staging:
        fill(staging, NEW)
    assert contents(tmp_path) == before
