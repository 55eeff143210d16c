import json
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import FAMILY_RUN, FIXTURES, contents, frame, quick_train, random_splits, write_splits

import kbfactor
from kbfactor.store import folder, run_files


@pytest.fixture(scope="module")
def run(saved_run):
    return kbfactor.load(saved_run)


@pytest.mark.parametrize("model", ["transe", "f", "mfreq-relation"])
def test_a_moved_run_gives_the_same_scores_without_its_data(tmp_path, model):
    source = write_splits(tmp_path / "data", **random_splits())
    trained = quick_train(source, model=model, out=tmp_path / "run")
    shutil.rmtree(source)
    loaded = kbfactor.load((tmp_path / "run").rename(tmp_path / "moved"))
    assert loaded.score(trained.data.test).equals(trained.score(trained.data.test))
    assert loaded.evaluate(sides="both").ranks.equals(trained.evaluate(sides="both").ranks)
    assert loaded.summary == trained.summary
    assert loaded.history.equals(trained.history)


@pytest.mark.parametrize("side", ["tail", "head"])
def test_predict_shows_the_ranks_that_evaluate_counts(run, side):
    given = "head" if side == "tail" else "tail"
    rows = run.evaluate(sides=side).ranks
    for row in rows[rows["relation"] != "new_relation"].to_dict("records"):
        query = {given: row[given], "relation": row["relation"], "top": 99}
        everyone = run.predict(**query, include_known=True)
        new = run.predict(**query)
        (true,) = everyone[everyone[side] == row[side]].to_dict("records")
        assert true["known"] == "test"
        assert everyone["score"].is_monotonic_decreasing
        assert new[side].tolist() == everyone[everyone["known"].isna()][side].tolist()
        above, tied = (new["score"] > true["score"]).sum(), (new["score"] == true["score"]).sum()
        assert row["rank"] == 1 + above + tied / 2


def test_predict_leaves_out_the_facts_of_every_split(run):
    facts = run.data.decode(run.data.known())
    known = set(facts.query("head == 'e1' and relation == 'r0'")["tail"])
    assert (
        set(run.predict(head="e1", relation="r0", top=99)["tail"]) == set(run.data.entities) - known
    )
    assert len(run.predict(head="e1", relation="r0", top=2)) == 2


def test_score_keeps_every_row_in_order(run, monkeypatch):
    monkeypatch.setattr("kbfactor.ranking.ranks._BLOCK_SCORES", 1)
    monkeypatch.setattr("kbfactor.ranking.ranks._MIN_BLOCK", 2)
    asked = frame("e3 r1 e2", "who r0 e1", "e1 r0 e2", "e3 r1 e2", "e1 what whom", "new r0 e1")
    scored = run.score(asked.set_axis(list("uvwxyz")))
    assert scored[["head", "relation", "tail"]].to_numpy().tolist() == asked.to_numpy().tolist()
    assert list(scored.index) == list("uvwxyz")
    assert scored["status"].tolist() == [
        "ok",
        "unknown head",
        "ok",
        "ok",
        "unknown relation, unknown tail",
        "untrained head",
    ]
    known = [0, 2, 3, 5]
    direct = run.model(run.data.encode(asked)[known])
    np.testing.assert_allclose(scored["score"].iloc[known], direct, atol=1e-6)
    assert scored["score"].iloc[[1, 4]].isna().all()
    assert run.score(frame("x y z"))["score"].isna().all()


def test_entity_vectors_are_those_that_score(run, data):
    vectors = run.entity_vectors()
    assert set(vectors.index) == set(data.train["head"]) | set(data.train["tail"])
    r0 = run.model.scorers[0].relations.table.numpy()[0]
    expected = np.sum(vectors.loc["e3"] * r0 * vectors.loc["e10"])
    assert run.score(frame("e3 r0 e10"))["score"].item() == pytest.approx(expected, abs=1e-6)
    with pytest.raises(kbfactor.InputError, match="no entity vectors"):
        kbfactor.train(data, model="mfreq-entity").entity_vectors()


def test_weights_that_are_not_finite_give_no_answer(saved_run):
    run = kbfactor.load(saved_run)
    table = run.model.scorers[0].relations.table
    table.assign(table * np.nan)
    for ask in (
        run.evaluate,
        lambda: run.predict(head="e1", relation="r0"),
        lambda: run.score(frame("e1 r0 e2")),
    ):
        with pytest.raises(kbfactor.InputError, match="NaN"):
            ask()


def test_overwriting_must_be_asked_for_and_keeps_the_users_files(run, data, tmp_path):
    run.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(kbfactor.InputError, match="--overwrite"):
        quick_train(data, model="mfreq-entity", out=tmp_path)
    quick_train(data, model="mfreq-entity", out=tmp_path, overwrite=True)
    assert kbfactor.load(tmp_path).settings["model"] == "mfreq-entity"
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_failed_save_harms_no_earlier_run(run, tmp_path, monkeypatch):
    run.save(tmp_path / "run")
    before = contents(tmp_path)

    def full_disk(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr(run_files.h5py.File, "create_dataset", lambda *a, **k: full_disk())
    for out in ("run", "new/deep/run"):
        with pytest.raises(OSError, match="No space"):
            run.save(tmp_path / out, overwrite=True)
    assert contents(tmp_path) == before


def test_a_folder_being_written_is_refused(run, tmp_path):
    with folder.claimed(tmp_path / "run", False, ()), folder.staged(tmp_path / "run"):
        with pytest.raises(kbfactor.InputError, match="Another process"):
            run.save(tmp_path / "run", overwrite=True)
        assert (tmp_path / "run/.kbfactor.partial").is_dir()


def test_what_a_killed_process_left_does_not_block_the_folder(run, tmp_path):
    (tmp_path / ".kbfactor.partial").mkdir()
    (tmp_path / ".kbfactor.partial/half").touch()
    (tmp_path / ".kbfactor.lock").touch()
    run.save(tmp_path)
    files = {"history.json", "labels.json", "model.keras", "run.json", "splits.h5"}
    assert {path.name for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize(
    "file", ["history.json", "labels.json", "model.keras", "run.json", "splits.h5"]
)
def test_a_damaged_file_is_named(saved_run, tmp_path, file):
    path = shutil.copytree(saved_run, tmp_path / "run") / file
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(kbfactor.InputError, match=file):
        kbfactor.load(tmp_path / "run")


@pytest.mark.parametrize("triple", [(-1, 0, 0), (14, 0, 0), (0, 4, 0), (0, 0, 14)])
def test_an_id_without_a_label_is_refused(tmp_path, triple):
    saved_run = FIXTURES / "format-1/distmult"  # it has no checksums to give the edit away
    with run_files.h5py.File(
        shutil.copytree(saved_run, tmp_path / "run") / "splits.h5", "r+"
    ) as file:
        file["test"][0] = triple
    with pytest.raises(kbfactor.InputError, match="damaged"):
        kbfactor.load(tmp_path / "run")


def test_a_newer_format_is_refused(saved_run, tmp_path):
    path = shutil.copytree(saved_run, tmp_path / "run") / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(kbfactor.InputError, match="newer kbfactor"):
        kbfactor.load(tmp_path / "run")


def test_odd_labels_survive_a_save(tmp_path):
    labels = ["007", "NA", "nan", "1e3", "a\nb", 'say "hi"', "東京", "nul\0l"]
    facts = pd.DataFrame({"head": labels, "relation": "r", "tail": labels[::-1]})
    quick_train({"train": facts}, model="mfreq-entity", out=tmp_path)
    assert kbfactor.load(tmp_path).score(facts)["score"].tolist() == [1] * len(labels)


@pytest.mark.parametrize("file", ["model.keras", "splits.h5", "labels.json", "paths.h5"])
def test_a_file_from_another_run_is_refused(tmp_path, file):
    # Both runs are on the same graph, so their sizes alone would not tell their files apart.
    run = shutil.copytree(FAMILY_RUN, tmp_path / "run")
    shutil.copy(FIXTURES / "format-3/complex+paths" / file, run)
    with pytest.raises(kbfactor.InputError, match=f"{file} is not the file that this run saved"):
        kbfactor.load(run)


@pytest.mark.parametrize(
    ("own", "other", "file"),
    [
        *(
            ("3/from-target", "3/complex+paths", f)
            for f in ("model.keras", "splits.h5", "labels.json")
        ),
        ("3/complex+paths", "3/from-target", "splits.h5"),
        ("1/distmult", "1/transe", "model.keras"),
    ],
)
def test_an_older_run_is_refused_if_its_files_do_not_fit(tmp_path, own, other, file):
    run = shutil.copytree(FIXTURES / f"format-{own}", tmp_path / "run")
    shutil.copy(FIXTURES / f"format-{other}" / file, run)
    with pytest.raises(kbfactor.InputError, match=f"{file}.* comes from another run"):
        kbfactor.load(run)


def test_a_run_with_a_truncated_manifest_can_be_overwritten(run, tmp_path):
    run.save(tmp_path)
    (tmp_path / "run.json").write_text('{"format": "kbf')
    with pytest.raises(kbfactor.InputError, match="--overwrite"):
        run.save(tmp_path)
    run.save(tmp_path, overwrite=True)
    assert kbfactor.load(tmp_path).summary == run.summary


def test_the_model_can_be_touched_after_the_folder_is_gone(saved_run, run, tmp_path):
    opened = kbfactor.load(shutil.copytree(saved_run, tmp_path / "run"))
    shutil.rmtree(tmp_path / "run")
    np.testing.assert_equal(opened.model.get_weights(), run.model.get_weights())
