"""The HTTP service. It has a process of its own only where a socket or a signal is tested."""

import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from io import BytesIO
from threading import Event

import anyio
import pandas as pd
import pytest
from conftest import TOWN_RUN, as_set, families, random_splits, towns
from pyoxigraph import RdfFormat, parse
from serving import Client, Hosted, Server, copied

import kbfactor
from kbfactor.api.opening import opened
from kbfactor.api.requests import ServeRequest
from kbfactor.api.served import ServedRun
from kbfactor.core.files import records
from kbfactor.core.text import log_progress
from kbfactor.server.access import Access
from kbfactor.server.batching import Batcher
from kbfactor.server.replies import logging_to_requests
from kbfactor.server.requests import MAX_BODY, MAX_ROWS, OneQuestion
from kbfactor.server.routes import router
from kbfactor.server.service import Service

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_search", "warm_cache")]
TRIPLE = ["head", "relation", "tail"]
ASKED = {"head": "child3", "relation": "grandparent"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return copied(tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def run(folder):
    """No test gives it a verdict."""
    return kbfactor.load(folder)


@pytest.fixture
def server(run):
    with Client(run) as client:
        yield client


def fact(text, **more):
    return dict(zip(TRIPLE, text.split(), strict=True), **more)


def assert_same(served, printed):
    assert served and [[*row] for row in served] == [[*row] for row in printed]
    pd.testing.assert_frame_equal(pd.DataFrame(served), pd.DataFrame(printed), atol=1e-4)


@pytest.mark.parametrize(
    ("route", "values"),
    [
        ("predict", ASKED | {"top": 3, "explain": True}),
        ("predict", {"head": "child3", "tail": "mother3", "include_known": True}),
        ("discover", {"relation": "grandparent", "top": 4, "explain": True}),
        ("discover", {"entity": "town3", "top": 4}),
        ("audit", {"entity": "child3", "explain": True}),
    ],
)
def test_a_reply_is_the_commands_json_with_its_notes(server, folder, cli, caplog, route, values):
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in values.items()
    ]
    printed = json.loads(cli(route, folder, *flags, "--json").stdout)
    notes = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    reply = server.get(route, **values)
    assert_same(reply.json, printed)
    assert reply.notes == notes
    assert all(values["entity"] in row.values() for row in reply.json if "entity" in values)


def test_the_reply_of_duplicates_is_the_commands_json(cli, tmp_path):
    facts = [[name, "lives_in", "Ashby"] for name in ("the miller", "Miller", "Orla Fenwick")]
    facts = pd.DataFrame(facts, columns=TRIPLE)
    run = kbfactor.train(facts, preset="instant", all_facts=True, out=tmp_path / "run")
    printed = json.loads(cli("duplicates", tmp_path / "run", "--uncertain", "--json").stdout)
    with Client(run) as server:
        assert_same(server.get("duplicates", uncertain=True).json, printed)


def test_each_note_has_its_kind(server):
    reply = server.get("predict", head="child3", relation="lives_in")
    assert reply.note_kinds == ["already-answered"] and "has one: town3." in reply.notes[0]
    reply = server.post("predict", {"queries": [{"head": "nobody", "relation": "parent"}]})
    assert reply.note_kinds == ["few-rows"]
    reply = server.get("discover", top=1)
    assert {*reply.note_kinds} == {"probabilities"} and "of its facts" in reply.notes[-1]


def test_questions_that_wait_together_get_the_answers_that_each_would_alone(folder, caplog):
    run = kbfactor.load(folder)
    batcher = Batcher(ServedRun(kbfactor.load(folder)))
    asked = [
        {end: f"mother{n}", "relation": relation, "top": 2 + n % 2}
        for n in range(4)
        for end, relation in (("head", "parent"), ("tail", "parent"), ("head", "lives_in"))
    ]
    waiting, noted = [batcher.add(OneQuestion(**own)) for own in asked], 0
    for question, own in zip(asked, waiting, strict=True):
        caplog.clear()
        rows, notes = batcher.answer(own), caplog.messages
        assert waiting[1].rows
        assert_same(rows, records(run.predict(**question)))
        assert caplog.messages == 2 * notes
        noted += len(notes)
    assert noted


def test_many_questions_and_triples_are_answered_with_new_facts(server, folder, cli, tmp_path):
    new, asked = [fact("baby parent child3")], [fact("baby grandparent ?"), fact("nobody parent ?")]
    claims = [fact("baby grandparent mother3"), fact("baby grandparent town1")]
    for name, rows in {"new": new, "asked": asked, "claims": claims}.items():
        pd.DataFrame(rows).to_csv(tmp_path / f"{name}.csv", index=False)
    common = "--facts", tmp_path / "new.csv", "--json"
    queries = [{"head": row["head"], "relation": row["relation"]} for row in asked]
    reply = server.post("predict", {"queries": queries, "facts": new, "top": 2})
    printed = cli("predict", folder, "--queries", tmp_path / "asked.csv", "--top=2", *common)
    assert_same(reply.json, json.loads(printed.stdout))
    assert reply.json[0]["tail"] == "mother3" and "for 1 of the questions" in reply.notes[-1]
    printed = cli("score", folder, tmp_path / "claims.csv", *common)
    assert_same(
        server.post("score", {"triples": claims, "facts": new}).json, json.loads(printed.stdout)
    )
    assert server.get("predict", head="baby", relation="parent").status == 404


def test_node_data_in_a_request_describes_a_new_entity(tmp_path):
    twin = towns()[1].iloc[0].to_dict() | {"id": "new", "name": "Newtown"}
    asked = {"head": "new", "relation": "region", "top": 3}
    expected = kbfactor.load(TOWN_RUN).predict(**asked, nodes=pd.DataFrame([twin]))
    with Client(kbfactor.load(copied(tmp_path, TOWN_RUN))) as server:
        rows = server.post("predict", asked | {"nodes": [twin]}).json
        assert [row["tail"] for row in rows] == expected["tail"].tolist()
        name = towns()[1]["name"].iloc[7]
        assert server.get("search", q=name[1:].upper()).json[0]["entity"] == "t7"
        assert server.get("entity", entity=name).json["entity"] == "t7"


def test_search_and_facts_show_what_the_data_states(server):
    stated = pd.concat(families().values())
    own = stated[(stated["head"] == "mother3") | (stated["tail"] == "mother3")]
    assert as_set(pd.DataFrame(server.get("facts", entity="mother3").json)[TRIPLE]) == as_set(own)
    found = server.get("search", q="MOTHER3", top=50).json
    assert found[0] == {
        "entity": "mother3",
        "name": None,
        "kind": None,
        "facts": len(own),
        "match": "exact",
    }
    assert {row["entity"] for row in found[1:]} == {f"mother3{n}" for n in range(10)}
    assert server.get("search", q="mohter3").json[0]["entity"] == "mother3"
    sizes = {row["relation"]: row["facts"] for row in server.get("relations").json}
    assert sizes == stated["relation"].value_counts().to_dict()
    assert server.get("health").json["facts"] == len(stated)


def test_mistakes_get_their_status_and_cause(server):
    unknown = server.get("predict", head="chlid3", relation="parent")
    assert (unknown.status, unknown.json["nearest"][0]) == (404, "child3")
    assert server.post("verdicts", [fact("chlid3 parent mother3", verdict="no")]).status == 404
    for values, cause in [
        ({"head": "child3"}, "two of head"),
        (ASKED | {"top": 0}, "top"),
        (ASKED | {"tpo": 3}, "tpo"),
    ]:
        reply = server.get("predict", **values)
        assert reply.status == 422 and cause in reply.json["detail"]
    assert server.post("verdicts", [fact("child3 parent mother3", verdict="perhaps")]).status == 422
    assert server.post("predict", {"queries": [ASKED] * (MAX_ROWS + 1)}).status == 413
    assert server.post("predict", {"queries": [ASKED] * 101, "top": 1000}).status == 413
    assert server.post("verdicts", [{}] * (MAX_ROWS + 1)).status == 413
    assert server.get("verdicts").json == []


def test_no_text_of_a_request_is_opened_as_a_file(server, folder):
    (path := folder.parent / "granny3").write_text("town1\n")
    assert [
        row["tail"]
        for row in server.get("predict", head="child4", relation="parent", tails="granny3").json
    ] == ["granny3"]
    assert "matches no entity" in server.get("predict", **ASKED, tails=str(path)).json["detail"]
    for name in ("facts", "nodes", "queries", "tails"):
        assert server.post("predict", ASKED | {name: str(path)}).status == 422
    assert server.get("discover", out="leads.csv").status == 422


def test_another_site_can_neither_read_nor_give_a_verdict(server):
    verdict = [fact("child3 parent mother3", verdict="no")]
    for headers in [
        {"Host": f"elsewhere.example:{server.port}"},
        {"Host": "192.0.2.1"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": f"http://127.0.0.1:{server.port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ]:
        assert server.get("health", headers).status == 403
        assert server.post("verdicts", verdict, headers).status == 403
    assert server.get("health", {"Origin": server.url[:-1]}).json["verdicts"] == 0
    assert server.get("health", {"Host": f"localhost:{server.port}"}).status == 200


def test_every_request_needs_the_token_which_is_new_unless_it_is_given(run):
    first, second = (Access.of("127.0.0.1", None, ()) for _ in range(2))
    assert len(first.token) >= 32 and not first.admits(second.token) and not first.admits("")
    shared = Access.of("192.0.2.1", "secret", "kb.example")
    assert [*map(shared.knows, ["192.0.2.7", "kb.example", "other.example"])] == [True, True, False]
    with Client(run, signs_in=False) as server:
        for path in ("/", "/?token=wrong", "/openapi.json", "/api/health"):
            assert server.send("GET", path).status == 401
        assert server.get("health", {"Authorization": "Bearer wrong"}).status == 401
        assert server.get("health", {"Authorization": "Bearer secret"}).status == 200
        cookie = server.send("GET", "/?token=secret").headers["Set-Cookie"]
        assert server.get("health", {"Cookie": cookie.partition(";")[0]}).status == 200


def test_the_command_takes_a_token_refuses_raw_requests_and_ends_on_ctrl_c(tmp_path):
    token = {"Authorization": "Bearer secret"}
    families(12)["valid"].to_csv(tmp_path / "family.csv", index=False)
    with Server("family.csv", "--token", "secret", cwd=tmp_path) as server:
        assert server.get("health").status == 401
        assert server.send("GET", "/page/main.js", None, token).status == 200
        assert server.send("GET", "/page/../app.py", None, token).status == 404
        # The first is refused by its stated length alone, and the second states none.
        too_long = token | {"Content-Length": MAX_BODY + 1}
        assert server.send("POST", "/api/score", None, too_long).status == 413
        assert server.send("POST", "/api/score", iter([b" " * MAX_BODY, b" "]), token).status == 413
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0


def test_silent_connections_are_bounded_and_lock_nobody_out(run, monkeypatch):
    monkeypatch.setattr("kbfactor.server.running.MAX_CONNECTIONS", 5)
    with Hosted(run) as server, ExitStack() as stack:
        assert server.get("health").status == 200
        address = "127.0.0.1", server.port
        silent = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(8)]
        assert server.get("health").status == 200
        assert [connection.recv(1) for connection in silent[:4]] == [b""] * 4
        silent[-1].sendall(b"GET /api/health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert silent[-1].recv(12) == b"HTTP/1.1 401"


def test_a_port_in_use_and_a_missing_extra_are_named(folder, cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = cli("serve", folder, "--port", taken.getsockname()[1])
    assert refused.exit_code == 2 and "is in use" in refused.stderr
    monkeypatch.setitem(sys.modules, "fastapi", None)
    refused = cli("serve", folder, "--port", 0)
    assert refused.exit_code == 2 and "extra `serve`" in refused.stderr


def test_reviewers_and_sheets_at_once_lose_nothing_even_to_a_kill(tmp_path):
    folder, rows = copied(tmp_path), [fact(f"child{n} parent granny{n}") for n in range(24)]
    by_sheets = kbfactor.load(folder)
    with Server(folder) as server:

        def give(n):
            row = rows[n] | {"verdict": "yes" if n % 2 else "no"}
            if n % 3:
                return server.post("verdicts", [row]).json["changed"]
            return by_sheets.review(pd.DataFrame([row]))["changed"]

        with ThreadPoolExecutor(6) as pool:
            assert sum(pool.map(give, range(1, 24))) == 23
        give(0)  # by a sheet, after the server's last
        assert len(server.get("verdicts").json) == 24
        assert server.post("verdicts", [rows[1] | {"verdict": "unsure"}]).json["stored"] == 23
    statuses = kbfactor.load(folder).score(pd.DataFrame(rows))["status"].str[:8].tolist()
    assert statuses[2:] == ["rejected", "accepted"] * 11 and statuses[1] != "accepted"


def test_a_file_is_served_and_its_verdicts_outlast_the_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    facts = "http://example.org/" + families()["train"]
    facts.to_csv(tmp_path / "family.csv", index=False)
    with Client(opened("family.csv", ServeRequest, {})[0]) as server:
        lead, stated = server.get("discover", top=1).json[0], facts.iloc[0].to_dict()
        server.post("verdicts", [lead | {"verdict": "yes"}, stated | {"verdict": "no"}])
    # The graph may change between two servings.
    facts[~facts.isin([stated["head"]]).any(axis=1)].to_csv("family.csv", index=False)
    with Client(opened("family.csv", ServeRequest, {})[0]) as server:
        assert [row["verdict"] for row in server.get("verdicts").json] == ["yes", "no"]
        assert lead["head"] != server.get("discover", top=1).json[0]["head"]
        (triple,) = parse(server.get("export", format="ttl").body, RdfFormat.TURTLE)
        assert [term.value for term in triple.triple] == [lead[name] for name in TRIPLE]
        assert server.get("export", format="nt", removals=True).body == b""
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "family.csv",
        "family.csv.verdicts.json",
    ]


def test_a_search_shows_its_stage_and_holds_up_no_question(folder):
    service, started, may_end = Service(kbfactor.load(folder), None), Event(), Event()

    def search():
        log_progress(False, "Searching.")
        started.set()
        assert may_end.wait(30)

    async def both():
        async with anyio.create_task_group() as group:
            for _ in range(50):  # more than a default pool has threads
                group.start_soon(service.do, "discover", search)
            await anyio.to_thread.run_sync(started.wait)
            reply = await service.do("question", lambda: service.run.predict(**ASKED, top=2))
            stages = service.stages()
            may_end.set()
        return len(json.loads(reply.body)), stages

    with logging_to_requests():
        assert anyio.run(both) == (2, {"discover": "Searching."})


def test_schemathesis_finds_no_server_error(tmp_path, caplog, capfd):
    """Its favourite text is 0, so that is an entity and a relation here."""
    facts = random_splits(entities=20, sizes=(200, 0, 0))["train"]
    facts.map(lambda label: label[1:]).to_csv(tmp_path / "digits.csv", index=False)
    with Hosted(opened(tmp_path / "digits.csv", ServeRequest, {})[0]) as server:
        options = "--checks=not_a_server_error", "-n10", "--seed=0", "--request-timeout=120"
        options += (f"--header=Authorization: Bearer {server.token}",)
        command = sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}openapi.json"
        done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and f"Tested: {len(router.routes)}" in done.stdout, (
            done.stdout + done.stderr
        )
    assert "Traceback" not in caplog.text + capfd.readouterr().err


def test_two_reviewers_are_told_of_a_conflict_and_download_the_corrected_file(tmp_path):
    facts = families(12)["valid"]
    facts.to_csv(path := tmp_path / "family.csv", index=False)
    stated = fact("child3 parent mother3")
    with Client(opened(path, ServeRequest, {})[0]) as server:

        def give(by, **row):
            return server.post(f"verdicts?by={by}", [row])

        assert give("ann", **stated, verdict="yes", seen=0).json["changed"] == 1
        refused = give("bob", **stated, verdict="no", seen=0)
        assert refused.status == 409 and "by ann" in refused.json["detail"]
        (seen,) = server.get("verdicts", search="MOTHER3 ann").json
        assert "Conflicting" in give("bob", **stated, verdict="no").notes[0]
        assert server.post("undo?by=ann", None).status == 409
        assert server.post("undo?by=bob", None).json[0]["tail"] == "mother3"
        assert server.get("verdicts").json == [seen]

        better = {"new_tail": "mother4", "seen": seen["number"]}
        (note,) = give("bob", **stated, verdict="replace", **better).notes
        assert "breaks the schema" in note  # and no conflict
        give("bob", first="town1", second="town2", keep="town2", verdict="yes")
        assert [
            (row["change"], row.get("tail") or row["second"]) for row in server.get("changes").json
        ] == [
            ("add", "mother4"),
            ("remove", "mother3"),
            ("merge", "town2"),
        ]
        assert b"town1,town2,town2,yes" in server.get("export", merges=True).body
        assert b"DELETE" in server.get("export", format="ru").body
        corrected = pd.read_csv(BytesIO(server.get("apply").body))
    expected = as_set(facts.replace("town1", "town2")) - {("child3", "parent", "mother3")}
    assert as_set(corrected) == expected | {("child3", "parent", "mother4")}


def test_those_who_agree_on_yes_or_no_still_conflict_on_a_replacement_or_a_keeper(tmp_path):
    families(12)["valid"].to_csv(path := tmp_path / "family.csv", index=False)
    stated, pair = fact("child3 parent mother3", seen=0), {"first": "town1", "second": "town2"}
    with Client(opened(path, ServeRequest, {})[0]) as server:

        def give(by, row, **more):
            return server.post(f"verdicts?by={by}", [{"seen": 0} | row | more]).status

        def overruled():
            return [(x["by"], x["keep"]) for x in server.get("tally", by="ann").json["overruled"]]

        assert give("ann", stated, verdict="replace", new_tail="mother4") == 200
        assert give("ann", pair, verdict="yes", keep="town1") == 200
        assert server.get("verdicts", entity="mother3").json[0]["new_tail"] == "mother4"
        assert give("bob", stated, verdict="no") == 409
        assert give("bob", pair, verdict="yes", keep="town2") == 409
        assert give("bob", pair, verdict="yes", keep="town1") == 200 and not overruled()
        (seen,) = server.get("verdicts", entity="town1").json
        assert give("bob", pair, verdict="yes", keep="town2", seen=seen["number"]) == 200
        assert overruled() == [("bob", "town2")]
        assert server.post("undo?by=bob", None).json[0]["list"] == "duplicates"
        assert not overruled() and server.get("tally").json["pending"] == 3
