"""The page of `kbfactor serve`, in headless Chromium."""

import re

import pandas as pd
import pytest
from browser import chromium
from conftest import families
from playwright.sync_api import expect
from serving import Server

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror='window.broken=1'>&#?/%"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    """A family with child3's grandparent missing, one wrong fact, and markup in some labels.

    Only the last test gives it verdicts.
    """
    folder = tmp_path_factory.mktemp("page")
    facts = pd.concat(families(60).values()).query("head != 'child3' or relation != 'grandparent'")
    facts = facts.query("not (head == 'granny7' and relation == 'lives_in')")
    facts = pd.concat([facts, pd.DataFrame([["child3", "lives_in", "mother9"]], columns=[*facts])])
    facts.replace("mother3", f"mother3 {MARKUP}").to_csv(folder / "family.csv", index=False)
    with Server("family.csv", cwd=folder) as started:
        yield started


@pytest.fixture
def page(browser, server):
    errors = []
    fetched = []
    with browser.new_page(viewport={"width": 400, "height": 800}) as page:
        page.on("pageerror", errors.append)
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(server.url)
        yield page
        assert not errors and all(url.startswith(server.url) for url in fetched)
        assert page.evaluate("window.broken") is None and not page.locator("img").count()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= 400


def test_exploring_by_keyboard_and_by_links(page, server):
    expect(page.locator(".results li")).to_have_count(20)
    page.keyboard.press("/")
    page.keyboard.type("Child3")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("child3")
    expect(page.locator("#stated")).to_contain_text(f"mother3 {MARKUP}")
    expect(page.locator("#doubtful h3").first).to_contain_text("child3 lives_in mother9")
    lead = page.locator("#missing article").first
    expect(lead.locator("h3")).to_contain_text("child3 grandparent granny3")
    path = lead.locator(".path").first.locator("a")
    expect(path).to_have_text(["child3", f"mother3 {MARKUP}", "granny3"])
    expect(page.locator("#missing")).to_contain_text("The probabilities assume")
    assert fits(page)

    path.nth(1).click()
    expect(page.locator("h1")).to_have_text(f"mother3 {MARKUP}")
    page.reload()
    expect(page.locator("h1")).to_have_text(f"mother3 {MARKUP}")
    page.go_back()
    expect(page.locator("h1")).to_have_text("child3")
    page.goto(f"{server.url}#/entity?id=chlid3")
    page.locator(".error a").first.click()
    expect(page.locator("h1")).to_have_text("child3")


def test_reviewing_undoing_and_restarting(page, server):
    def stored():
        rows = server.get("verdicts").json
        return {f"{row['head']} {row['relation']} {row['tail']}": row["verdict"] for row in rows}

    def press(key, message):
        shown = current.inner_text()
        page.keyboard.press(key)
        expect(page.locator("#message")).to_contain_text(message)
        return shown

    page.get_by_role("link", name="Review", exact=True).click()
    current = page.locator("#queue h3 > span")
    first = press("a", "Saved as accepted")
    skipped = press("s", "Skipped")
    second = press("r", "Saved as rejected")
    assert stored() == {first: "yes", second: "no"} and skipped not in (first, second)
    expect(page.locator("#precision")).to_have_text("50%: 1 of 2 accepted")
    assert fits(page)
    page.get_by_role("button", name="Undo u").click()
    expect(current).to_have_text(second)
    assert stored() == {first: "yes"}

    server.kill()
    press("r", "Not saved")
    server.start()
    page.get_by_role("button", name="Try again").first.click()
    expect(page.locator("#message")).to_contain_text("Saved as rejected")
    server.kill()
    server.start()
    page.reload()
    expect(page.locator("#precision")).to_have_text("50%: 1 of 2 accepted")
    press("u", "Undone")
    assert stored() == {first: "yes"}

    page.get_by_role("link", name="Doubts").click()
    page.locator("#relation").select_option("lives_in")
    expect(page).to_have_url(re.compile("queue=audit&relation=lives_in"))
    expect(current).to_have_text("child3 lives_in mother9")
    press("r", "Saved as rejected")
    page.locator("#format").select_option("neo4j.csv")
    with page.expect_download() as download:
        page.get_by_role("link", name="removals").click()
    (removal,) = download.value.path().read_text().splitlines()[1:]
    assert removal == '"child3","mother9","lives_in","DELETE"'

    page.get_by_role("link", name="Duplicates").click()
    expect(current).to_contain_text("is the same as")
    press("r", "Saved as rejected")
    assert [row["list"] for row in server.get("verdicts").json] == [
        "discover",
        "audit",
        "duplicates",
    ]
