import re

import numpy as np
import pandas as pd
import pytest
from browser import assert_accessible, chromium
from conftest import FIXTURES, blind, families, light_network_fit

import kbfactor
from kbfactor.api.report import drawing
from kbfactor.api.report.reliability import reliability

pytestmark = pytest.mark.usefixtures("small_search", "short_trial", "short_refit")
ATTACK = "</title></svg><script>window.broken=1</script><img src=x onerror='window.broken=1'>\x1b"


@pytest.fixture(scope="module")
def run():
    splits = {
        name: facts.replace(
            {"lives_in": f"lives_in {ATTACK}", r"^(child\d+)$": rf"\1 {ATTACK}"}, regex=True
        )
        for name, facts in families(100).items()
    }
    splits["train"] = splits["train"].drop(splits["train"].index[:20])
    options = {"model": "paths", "shortlist": 10, "path_length": 2, "rehearsals": 0}
    with light_network_fit():
        return kbfactor.train(splits, progress=False, **options)


@pytest.fixture(scope="module")
def page_file(run, tmp_path_factory):
    run.report(path := tmp_path_factory.mktemp("report") / "report.html", top=8)
    return path


@pytest.mark.slow
def test_the_page_gives_the_runs_figures_and_labels_as_text(run, page_file):
    text = page_file.read_text("utf-8")
    baseline = kbfactor.train(run.data, model="mfreq-relation").evaluate(sides="both")
    for mrr in (run.evaluate().mrr, baseline.mrr):
        assert f">{mrr:.3f}<" in text
    assert text.count("<script>") == 1 and "<img" not in text and "\x1b" not in text
    assert not re.search("https?:", text)


@pytest.mark.slow
def test_the_page_works_in_a_browser(page_file):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 400, "height": 800})
        seen = []
        page.on("pageerror", seen.append)
        page.on("request", lambda request: seen.append(request.url))
        page.goto(page_file.as_uri())
        assert page.locator(".fact").count() == 8
        page.locator(".fact summary").first.click()
        assert page.locator(".path .node:visible").count() >= 3
        chances = {text.partition("% ")[2] for text in page.locator(".chance").all_inner_texts()}
        assert {"chance true", "chance wrong"} <= chances and "" not in chances
        assert {"MRR", "query", "hits@k"} <= {*page.locator("dfn").all_inner_texts()}
        assert_accessible(page)
        assert "<script>window.broken=1</script>" in page.inner_text(".sortable")
        for descending in (False, True):
            page.click(".sortable th:nth-child(2)")
            counts = [*map(int, page.locator(".sortable td:nth-child(2)").all_inner_texts())]
            assert len(set(counts)) == 3 and counts == sorted(counts, reverse=descending)
        assert page.evaluate("window.broken") is None
        assert seen == [page_file.as_uri()]


@pytest.mark.slow
def test_reliability_counts_what_predict_shows(run):
    run = blind(run)  # the check must not walk the test facts, as answers do
    test, tops = run.data.test, []
    for given in ("head", "tail"):
        for query in test[[given, "relation"]].drop_duplicates().to_dict("records"):
            rows = run.predict(**query, top=999, include_known=True)
            tops.append(rows[~rows["known"].isin(["train", "valid"])][:10])
    shown, bins = pd.concat(tops), reliability(run._predictor().scorer, run.data.ids["test"])
    assert bins["count"].sum() == len(shown)
    assert bins["count"] @ bins["stated"] == pytest.approx(shown["share"].sum(), rel=1e-3)
    likely = shown[shown["share"] >= 0.9]
    assert bins["true"][9] == pytest.approx((likely["known"] == "test").mean())


@pytest.mark.parametrize(
    ("stored", "words"),
    [("format-1/distmult", "training loss"), ("format-4/all-facts", "trained on all facts")],
)
def test_runs_without_paths_or_held_out_facts_get_a_page(cli, tmp_path, stored, words):
    command = "report", FIXTURES / stored, "--out", tmp_path / "r.html", "--top", 3
    assert cli(*command).exit_code == 0
    assert words in (tmp_path / "r.html").read_text("utf-8")
    assert "--overwrite" in cli(*command).stderr


def test_a_run_without_epochs_gets_a_page_in_place_of_the_last(cli, tmp_path):
    (page := tmp_path / "r.html").write_text("earlier")
    assert (
        cli("report", FIXTURES / "format-1/mfreq-entity", "--out", page, "--overwrite").exit_code
        == 0
    )
    assert "has no epochs" in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("values", "ticks"),
    [
        ([1, 2, 3], "1 2 3"),
        ([1], "1 2"),
        ([1, 47], "0 10 20 30 40 50"),
        ([0.31, 0.48], "0.3 0.35 0.4 0.45 0.5"),
    ],
)
def test_an_axis_has_round_ticks_around_its_values(values, ticks):
    axis = drawing.axis("title", values, is_x=True)
    pixels, texts = zip(*axis.ticks, strict=True)
    assert " ".join(texts) == ticks
    read_off = np.interp(axis.pixels, pixels, [*map(float, texts)])
    np.testing.assert_allclose(read_off, values, rtol=0.01)


def test_an_arrow_points_from_a_facts_head_to_its_tail():
    drawn = drawing.path("a", {"facts": [["a", "r", "b"], ["c", "s", "b"]]})
    assert drawn == [("a", "r", "b", True), ("b", "s", "c", False)]
