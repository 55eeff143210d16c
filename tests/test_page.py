"""The page of `kbfactor serve`, in headless Chromium. One server and one graph serve all tests."""

import re
from threading import Event
from urllib.parse import quote

import pandas as pd
import pytest
from browser import assert_accessible, chromium
from conftest import as_set, families, frame
from playwright.sync_api import expect
from serving import Hosted

from kbfactor.api.opening import opened
from kbfactor.api.requests import ServeRequest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_search", "warm_cache")]
MARKUP = "<img src=x onerror='window.broken=1'>&#?/%"
MOTHER = f"mother3 {MARKUP}"
CITIZEN = "is citizen of and/or resident in"
IRI = "http://example.org/towns#Oslo"
READING_TIME = 260  # milliseconds, after which the page takes the same verdict again
expect.set_options(timeout=180_000)  # the first search may have its loops to compile


def graph():
    """Families with gaps, a wrong fact and a double, beside a hub, a hierarchy and odd names."""
    facts = pd.concat(families(60).values())
    gaps = [f"child{n}" for n in range(3, 9)]
    facts = facts[~facts["head"].isin(gaps) | (facts["relation"] != "grandparent")]
    facts = facts.query("not (head == 'child20' and relation == 'grandparent')")
    friends = [f"child{n} friend child{n ^ 1}" for n in range(60)]
    double = facts[(facts[["head", "tail"]] == "mother40").any(axis=1)]
    more = frame(
        "child20 grandparent town1",
        *friends,
        *(f"hub lists item{n:04}" for n in range(1100)),
        *(f"item{n:04} stored_in hub" for n in range(1101)),
        *(f"class{n} is_a class{n // 3}" for n in range(1, 250)),
        "class100 is_a class40",
    )
    towns = ["Łódź", "Washington, D.C.", "New York City", IRI]
    odd = pd.DataFrame([["Ada Lovelace", CITIZEN, town] for town in towns], columns=[*facts])
    parts = [facts, double.replace("mother40", "Mother 40"), more, odd]
    return pd.concat(parts).replace("mother3", MOTHER)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    graph().to_csv(folder / "family.csv", index=False)
    values = [["mother40", "born", "1961"], ["Mother 40", "born", "1961"]]
    values += [["baby", "description", "the daughter of mother5"]]
    values += [[f"child{n}", "description", f"the son of mother{n}"] for n in range(60)]
    attributes = pd.DataFrame(values, columns=["entity", "attribute", "value"])
    run, _ = opened(folder / "family.csv", ServeRequest, {"attributes": attributes})
    with Hosted(run) as hosted:
        yield hosted


@pytest.fixture(scope="module")
def pages(browser):
    """A page for each of two people. They last, since a new one costs a process."""
    phone = {"viewport": {"width": 400, "height": 800}, "reduced_motion": "reduce"}
    with browser.new_page(**phone) as first, browser.new_page(**phone) as second:
        yield first, second


@pytest.fixture
def visit(pages, server):
    """Give a function that opens an address as a new person, on a graph with no verdict."""
    server.service.store.file.unlink(missing_ok=True)
    errors, fetched, used = [], [], []

    def note_error(error):
        errors.append(error)

    def note_request(request):
        fetched.append(request.url)

    def open_page(address, name=None, token=None):
        page = pages[len(used)]
        used.append(page)
        page.on("pageerror", note_error)
        page.on("request", note_request)
        page.goto(f"{server.url}?token={token or server.token}#/{address}")
        if name:
            page.get_by_role("button", name="Settings").click()
            page.get_by_label("Your name").fill(name)
            page.keyboard.press("Tab")
            page.keyboard.press("Escape")
            page.locator("main").focus()
        return page

    yield open_page
    is_broken = any(
        page.evaluate("'broken' in window || !!document.querySelector('main img')") for page in used
    )
    for page in used:
        page.remove_listener("pageerror", note_error)
        page.remove_listener("request", note_request)
        page.goto(f"{server.url}page/icon.svg")
        page.evaluate("localStorage.clear(), sessionStorage.clear()")
        page.context.clear_cookies()
    assert not errors and not is_broken
    assert all(url.startswith((server.url, "blob:")) for url in fetched)


def stored(server):
    rows = server.get("verdicts").json
    return {f"{row['head']} {row['relation']} {row['tail']}": row["verdict"] for row in rows}


def in_view(page):
    return page.locator("#queue h2 .statement")


def press(page, key, message):
    """Press a key, wait for a message about the row that was in view, and return that row."""
    shown = in_view(page).inner_text()
    page.keyboard.press(key)
    expect(page.locator("#message")).to_contain_text(f"{message}: {shown}")
    return shown


def undo(page, row):
    page.keyboard.press("u")
    expect(page.locator("#message")).to_contain_text(f"Undone: {row}")
    expect(in_view(page)).to_have_text(row)


def settled(page):
    expect(page.locator("main h1")).to_be_visible()
    expect(page.locator(".working")).to_have_count(0)


def test_a_wrong_token_gets_the_sign_in_screen_and_the_right_one_the_home_screen(visit, server):
    page = visit("", token="wrong")
    expect(page.get_by_role("alert").last).to_contain_text("token in this address is wrong")
    assert "family" not in page.content()
    assert_accessible(page)
    page.get_by_role("textbox", name="Token").fill("nor this")
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_contain_text("not this server's token")
    page.get_by_role("textbox", name="Token").fill(f"{server.url}?token={server.token}")
    page.keyboard.press("Enter")

    expect(page.locator(".lede")).to_contain_text(f"{len(graph()):,} facts about")
    expect(page).to_have_url(f"{server.url}#/")
    expect(page.locator("#read")).to_contain_text("family.csv")
    expect(page.locator("#schema")).to_contain_text("is_a is a hierarchy")
    expect(page.locator("#relations tr", has_text="stored_in")).to_contain_text("1,101")
    lacking = {row["relation"]: row["missing_share"] for row in server.get("completeness").json}
    complete = page.locator("#relations tr", has_text="grandparent").locator(".share")
    expect(complete).to_have_text(f"{1 - lacking['grandparent']:.0%}")
    assert lacking["grandparent"] > lacking["lives_in"]
    leads = server.get("discover", top=100).json
    likely = sum(row["probability"] >= 0.5 for row in leads)
    expect(page.locator(".tile.discover .figure")).to_have_text(str(likely))
    settled(page)
    assert likely > 0
    assert_accessible(page)
    expect(page.locator(".tile.terms .figure")).to_have_text("1")
    page.get_by_role("link", name="New terms").click()
    expect(in_view(page)).to_contain_text("baby")
    expect(page.locator("#queue .attributes")).to_contain_text("daughter of mother5")
    page.get_by_role("link", name="List all new terms").click()
    expect(page.locator(".results a")).to_have_text(["baby"])


def test_search_ignores_order_and_accents_and_says_what_it_has(visit):
    page = visit("search")
    expect(page.locator(".results li")).to_have_count(20)
    box, said = page.get_by_role("searchbox"), page.locator("main [role=status]")
    for typed, first in (("lodz", "Łódź"), ("york new", "New York City"), ("oslo", "Oslo")):
        box.fill(typed)
        expect(page.locator(".results a")).to_have_text([first])
    box.fill("item00")
    expect(said).to_have_text("No name is exactly that. 100 entities have these words.")
    assert_accessible(page)
    page.get_by_role("button", name="Show 50 more of the other 80").click()
    expect(page.locator(".results li")).to_have_count(70)
    box.fill("chlid3")
    box.press("Enter")  # a guess is offered, and not opened
    expect(said).to_contain_text("No name has these words")
    expect(page.locator(".results a").first).to_have_text("child3")
    box.fill("Lovelace Ada")
    box.press("Enter")

    expect(page.locator("h1").first).to_have_text("Ada Lovelace")
    expect(page.locator(".group summary")).to_contain_text(CITIZEN)
    names = ["Łódź", "New York City", "Oslo", "Washington, D.C."]
    expect(page.locator(".facts li a")).to_have_text(names)


def test_every_fact_of_a_hub_is_reached_and_back_restores_the_screen(visit):
    page = visit("entity?id=hub")
    expect(page.locator(".group summary .badge")).to_have_text(["1,100", "1,101"])
    last = page.locator(".group").last
    last.get_by_role("button", name="Show 50 more of the other 1,093").click()
    page.locator(".group summary").first.click()
    link = last.get_by_role("link", name="item0050")
    link.scroll_into_view_if_needed()
    link.focus()
    scroll = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator("main h1")).to_have_text("item0050")
    assert page.evaluate("scrollY") == 0 < scroll
    page.go_back()
    expect(link).to_be_focused()
    assert page.evaluate("scrollY") == scroll and page.locator(".group[open]").count() == 1

    for shown in (58, 116, 232, 464, 928):
        expect(last.locator("li")).to_have_count(shown)
        last.locator(".more button").dispatch_event("click")
    expect(last.locator("li")).to_have_count(1101)
    page.get_by_role("searchbox", name="Filter").fill("1100 stored")
    expect(page.locator("#stated li a")).to_have_text(["item1100"])


def test_an_entity_can_be_asked_about_and_judged(visit, server):
    page = visit("entity?id=child3")
    lead = page.locator("#missing article").first
    expect(lead.locator("h3")).to_have_text(
        re.compile(r"child3 grandparent granny3.*% chance true")
    )
    settled(page)
    assert lead.locator(".reasons p:visible").count() == 1
    assert page.evaluate("document.documentElement.scrollHeight") < 1600
    assert page.locator("#doubtful").bounding_box()["y"] < page.locator("#weak").bounding_box()["y"]
    lead.locator("summary").click()
    expect(lead.locator(".path").first.locator("a")).to_have_text(["child3", MOTHER, "granny3"])

    lead.get_by_role("button", name="True").dblclick()
    expect(page.locator("#given")).to_contain_text("said true")
    page.get_by_role("button", name="Judge child2").first.click()
    judging = page.locator(".judging:visible")
    expect(judging.locator(".remove .statement")).to_have_text(
        ["child3 friend child2", "child2 friend child3"]
    )
    judging.get_by_role("button", name="Wrong").click()
    expect(page.locator("#stated li > span .badge")).to_have_text(["wrong", "wrong"])
    assert stored(server) == {"child3 grandparent granny3": "yes", "child3 friend child2": "no"}

    page.get_by_label("Question").select_option(label="… parent child3?")
    page.get_by_role("button", name="Ask").click()
    answers = page.locator("#ask article")
    expect(answers).to_have_count(3)
    assert_accessible(page)
    for count in (10, 20):
        page.locator("#ask").get_by_role("button", name="Show more").click()
        expect(answers).to_have_count(count)
    expected = server.get("predict", relation="parent", tail="child3", top=20).json
    shown = answers.locator("h3 a:first-child").all_inner_texts()
    assert sorted(shown) == sorted(row["head"] for row in expected)

    page.goto(f"{server.url}#/entity?id={quote(MOTHER)}")
    expect(page.locator("main h1")).to_have_text(MOTHER)
    page.goto(f"{server.url}#/entity?id=chlid3")
    page.locator(".error a").first.click()
    expect(page.locator("main h1")).to_have_text("child3")


def test_a_hierarchy_is_a_tree(visit):
    page = visit("entity?id=class11")
    above = page.locator(".tree li:has([aria-current]) > a")
    expect(above).to_have_text(["class0", "class1", "class3"])
    page.get_by_role("button", name="3 below class33").click()
    expect(page.locator(".tree div li a")).to_have_text(["class100", "class101", "class99"])
    assert_accessible(page)
    page.get_by_role("link", name="class100").click()
    expect(page.locator(".tree .also")).to_have_text("also under class40")
    page.get_by_role("button", name="Show 2 levels above").click()
    expect(above).to_have_text(["class0", "class1", "class3", "class11", "class33"])


def test_leaving_a_screen_cancels_its_requests(visit, server, monkeypatch):
    """A browser has six connections to a server, so six waiting audits would stop the page."""
    may_end, audited, audit = Event(), [], server.run.audit

    def slow_audit(**options):
        audited.append(options["entity"])
        assert may_end.wait(60)
        return audit(**options)

    monkeypatch.setattr(server.run, "audit", slow_audit)
    page = visit("search")
    try:
        for n in range(8):
            with page.expect_request(f"**/audit?entity=town{n}&*"):
                page.evaluate(f"location.hash = '#/entity?id=town{n}'")
            expect(page.locator("main h1")).to_have_text(f"town{n}")
    finally:
        may_end.set()
    settled(page)
    assert audited == ["town0", "town7"]
    page.go_back()
    expect(page.locator("main h1")).to_have_text("town6")
    settled(page)


def test_an_action_counts_once_and_undo_takes_it_back(visit, server):
    page = visit("review?relation=grandparent")
    first = in_view(page).inner_text()
    assert_accessible(page)
    page.get_by_role("button", name="True, add it").dblclick(delay=READING_TIME)
    expect(page.locator("#message")).to_contain_text(f"Saved as true: {first}")
    skipped = press(page, "s", "Skipped")
    second = in_view(page).inner_text()
    page.evaluate("""() => { for (const key of "rr") document.body.dispatchEvent(
        new KeyboardEvent("keydown", { key, bubbles: true })) }""")
    expect(page.locator("#precision")).to_have_text("Leads found true: 1 of 2.")
    assert stored(server) == {first: "yes", second: "no"} and skipped not in (first, second)

    page.reload()
    expect(in_view(page)).to_be_visible()
    undo(page, second)
    undo(page, skipped)
    assert stored(server) == {first: "yes"}
    page.get_by_role("link", name="Verdicts").click()
    undo(page, first)
    page.keyboard.press("u")
    expect(page.locator("#message")).to_contain_text("nothing to undo")
    assert stored(server) == {}


def test_a_fact_and_its_mirror_are_one_card(visit, server):
    listed = server.get("audit", relation="friend", top=20).json
    pairs = {frozenset((row["head"], row["tail"])) for row in listed}
    page = visit("review?queue=audit&relation=friend")
    expect(page.locator("#upcoming li")).to_have_count(6)
    rows = page.locator("main .headline .statement").all_inner_texts()
    assert len(pairs) < len(listed) and len({frozenset(row.split()) for row in rows}) == 7


def test_a_failed_save_and_a_restart_lose_nothing_and_move_no_key(visit, server):
    page = visit("review?relation=grandparent")
    expect(page.locator("#upcoming")).to_be_visible()
    server.stop()
    try:
        first = press(page, "a", "Not saved")
        second = press(page, "r", "Not saved")
        expect(page.locator("#problems")).to_contain_text("2 verdicts not saved")
        assert_accessible(page)
    finally:
        server.start()
    third = in_view(page).inner_text()
    page.keyboard.press("a")
    page.get_by_role("textbox", name="Token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_contain_text(f"Saved as true: {third}")
    expect(page.locator("#problems")).to_be_empty()
    assert stored(server) == {first: "yes", second: "no", third: "yes"}


def test_two_reviewers_are_told_of_a_conflict_and_undo_only_their_own(visit, server):
    ann, bob = (visit("review?relation=grandparent", name) for name in ("ann", "bob"))
    expect(in_view(bob)).to_be_visible()
    first = press(ann, "a", "Saved as true")
    assert press(bob, "r", "Not saved") == first
    expect(bob.locator("#problems")).to_contain_text("ann said true, and you said wrong")
    assert stored(server) == {first: "yes"}
    bob.get_by_role("button", name="Use mine").click()
    expect(bob.locator("#message")).to_contain_text("Saved as wrong")

    second = press(ann, "r", "Saved as wrong")
    expect(ann.locator("#problems")).to_contain_text(f"overruled.bob said wrong: {first}")
    undo(bob, first)
    expect(bob.locator("#queue")).to_contain_text("ann said true")
    assert stored(server) == {first: "yes", second: "no"}


def test_a_doubt_is_replaced_a_double_is_merged_and_the_file_is_corrected(visit, server):
    page = visit("review?queue=audit&relation=grandparent")
    expect(page.locator("#queue h2")).to_have_text(
        re.compile("child20 grandparent town1.*chance wrong")
    )
    expect(page.locator("#queue .diff li")).to_have_text(
        ["\N{MINUS SIGN}child20 grandparent town1", "+child20 grandparent granny20"]
    )
    assert_accessible(page)
    press(page, "t", "Saved as replaced")

    page.get_by_role("link", name="Duplicates").click()
    expect(page.locator(".pair tr", has_text="born").locator("td")).to_have_text(["1961"] * 2)
    expect(page.locator(".pair code")).to_have_text(["Mother 40", "mother40"])
    expect(page.locator(".pair").get_by_role("link", name="granny40")).to_have_count(2)
    assert_accessible(page)
    for key, words in (("1", "mother40 goes"), ("2", "Mother 40 goes")):
        page.keyboard.press(key)
        expect(page.locator("#queue .merge")).to_contain_text(words)
    press(page, "a", "Saved as the same")

    page.get_by_role("link", name="Changes").click()
    expect(page.locator("#diff li b")).to_have_text(["+", "\N{MINUS SIGN}", "→"])
    with page.expect_download() as download:
        page.get_by_role("button", name="The corrected file").click()
    facts = graph().replace("Mother 40", "mother40")
    expected = as_set(facts) ^ as_set(
        frame("child20 grandparent town1", "child20 grandparent granny20")
    )
    assert as_set(pd.read_csv(download.value.path())) == expected
    assert download.value.suggested_filename == "family.csv"
    assert_accessible(page)


def test_verdicts_are_searched_and_changed_and_a_download_tells_its_troubles(visit, server):
    rows = [{"first": "town1", "second": f"town{n}", "verdict": "yes"} for n in (2, 3)]
    rows += [{"first": "town2", "second": "town3", "verdict": "no"}]
    rows += [{"head": "child1", "relation": "lives_in", "tail": "town9", "verdict": "yes"}]
    server.post("verdicts?by=ann", rows)
    page = visit("changes")
    page.get_by_role("button", name="Additions").click()
    expect(page.locator("#download .error")).to_contain_text("contradict each other")

    page.get_by_role("link", name="Verdicts").click()
    expect(page.locator("article")).to_have_count(4)
    assert_accessible(page)
    page.get_by_role("searchbox", name="Search by").fill("town3 town1")
    expect(page.locator("article")).to_have_count(1)
    page.get_by_role("button", name="Different").click()
    expect(page.locator("article")).to_contain_text("said different")
    page.keyboard.press("u")
    expect(page.locator("article")).to_contain_text("ann said same")
    page.get_by_role("button", name="Withdraw").click()
    expect(page.locator("#message")).to_contain_text("Verdict withdrawn")

    page.get_by_role("link", name="Changes").click()
    page.get_by_label("Format").select_option("neo4j.csv")
    page.get_by_role("button", name="Additions").click()
    expect(page.locator("#download [role=status]")).to_contain_text("Downloaded")
    notes = server.get("export", format="neo4j.csv").notes
    assert notes and page.locator("#download [role=status] .soft").all_inner_texts() == notes
