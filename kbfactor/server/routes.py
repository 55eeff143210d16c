"""The routes under `/api`. Each hands its arguments to the Python function of the same name."""

import inspect
from collections.abc import Collection
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import APIRouter, Body, Depends, Query, Request, Response
from pydantic import BaseModel

from kbfactor import __version__
from kbfactor.api.requests import VerdictsRequest
from kbfactor.core.errors import InputError
from kbfactor.curation.history import verdict_rows
from kbfactor.curation.requests import FIND_REQUESTS, FindRequest
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.server import requests
from kbfactor.server.replies import reply
from kbfactor.server.requests import Label, Top, Writer
from kbfactor.server.service import Service

router = APIRouter(prefix="/api")
_ENDS = {"heads", "tails"}


async def _service(request: Request) -> Service:
    return request.app.state.service


Served = Annotated[Service, Depends(_service)]


def _choices(service: Service, asked: BaseModel, leaving: Collection[str] = ()) -> dict[str, Any]:
    """Return a route's parameters as the keywords of its Python function."""
    choices = asked.model_dump(exclude={*leaving})
    return choices | {end: service.entities(choices[end]) for end in choices.keys() & _ENDS}


@router.get("/health")
async def health(service: Served) -> Response:
    """What is served. `working` gives the stage of each search that is running."""
    data = service.data
    state = service.served.state
    about = {"status": "ok", "version": __version__, "data": data.name}
    about |= {"model": state.settings.model, "preset": state.settings.preset}
    counts = {"entities": len(data.entities), "relations": len(data.relations)}
    counts |= {
        "facts": service.catalogue.fact_count,
        "verdicts": len(service.store.current().given),
    }
    return reply({**about, **counts, "working": service.stages()})


@router.get("/search")
async def search(
    service: Served, q: Annotated[str, Query(max_length=200)] = "", top: Top = 10
) -> Response:
    """The entities whose id or name holds `q`, or else the nearest ones."""
    return await service.do("lookup", lambda: service.catalogue.search(q, top))


@router.get("/entity")
async def entity(service: Served, entity: Label) -> Response:
    """An entity's id, name and kind, and its number of facts."""
    return await service.do("lookup", lambda: service.catalogue.entity(entity))


@router.get("/facts")
async def facts(
    service: Served, entity: Label, relation: Label | None = None, top: Top = 1000
) -> Response:
    """The stated facts that have this entity at either end. `known` names each one's split."""
    return await service.do("lookup", lambda: service.catalogue.facts(entity, relation, top))


@router.get("/relations")
async def relations(service: Served) -> Response:
    """Every relation, with its number of facts."""
    return reply(service.catalogue.relations())


@router.get("/predict")
async def predict(service: Served, asked: Annotated[requests.OneQuestion, Query()]) -> Response:
    """The likeliest new answers. Give two of `head`, `relation` and `tail`."""
    waiting = service.batcher.add(asked)

    def work() -> Any:
        rows = waiting and service.batcher.answer(waiting)
        return rows or service.run.predict(**_choices(service, asked))

    return await service.do("question", work)


@router.post("/predict")
async def predict_many(service: Served, asked: requests.Questions) -> Response:
    """Answers to one question or to many, perhaps with new facts or node data."""
    asked.require_within_limit()

    def work() -> pd.DataFrame:
        choices = _choices(service, asked, {"queries", *COLUMNS, *requests.NewData.model_fields})
        one = asked.model_dump(include={*COLUMNS})
        if not asked.queries:
            return service.run.predict(**one, **choices, **asked.tables())
        if any(one.values()):
            raise InputError("Give either queries, or two of head, relation and tail.")
        rows = [{name: text or "?" for name, text in question} for question in asked.queries]
        return service.run.predict_many(pd.DataFrame(rows), **choices, **asked.tables())

    return await service.do("batch", work)


@router.post("/score")
async def score(service: Served, asked: requests.Triples) -> Response:
    """A row for each triple, in order."""

    def work() -> pd.DataFrame:
        rows = pd.DataFrame(map(dict, asked.triples))
        return service.run.score(rows, explain=asked.explain, **asked.tables())

    return await service.do("batch", work)


def _add_search(request: type[FindRequest]) -> None:
    """Add the route of `discover`, `audit` or `duplicates`."""
    name = request.command
    parameters = requests.exposed(request)

    async def route(service: Served, asked: Annotated[parameters, Query()]) -> Response:  # type: ignore[valid-type]
        find = getattr(service.run, name)
        return await service.do(name, lambda: find(**_choices(service, asked)))

    router.get(f"/{name}", name=name, description=inspect.getdoc(request))(route)


for find_request in FIND_REQUESTS:
    _add_search(find_request)


VerdictFilter = requests.exposed(VerdictsRequest)


@router.get("/verdicts")
async def verdicts(service: Served, asked: Annotated[VerdictFilter, Query()]) -> Response:  # type: ignore[valid-type]
    """The stored verdicts, oldest first. `list` names the search that such a row comes from."""
    choices = _choices(service, asked)
    return await service.do("lookup", lambda: verdict_rows(service.store.current(), **choices))


@router.post("/verdicts")
async def review(
    service: Served, rows: Annotated[requests.Verdicts, Body()], by: Writer | None = None
) -> Response:
    """Store verdicts on facts or on pairs. They are on disk before the reply is sent."""
    return await service.do("verdicts", lambda: service.review([*map(dict, rows)], by))


@router.post("/undo")
async def undo(service: Served, by: Writer | None = None) -> Response:
    """Take back this writer's latest request of verdicts, and list its rows."""
    return await service.do("verdicts", lambda: service.undo(by))


@router.get("/changes")
async def changes(service: Served) -> Response:
    """The pending changes: each is to `add` or `remove` a fact, or to `merge` first into second."""
    return await service.do("lookup", service.changes)


@router.get("/export", response_class=Response)
async def export(
    service: Served,
    format: Literal[
        "csv", "tsv", "xlsx", "parquet", "ttl", "nt", "neo4j.csv", "ru", "cypher"
    ] = "csv",
    removals: bool = False,
    merges: bool = False,
) -> Response:
    """A file of the facts to add, or of the `removals`, or a sheet of the `merges`.

    A script (`ru` or `cypher`) holds all the changes. Where the importer of Neo4j needs several
    files, they come as one zip archive.
    """
    part = "merges" if merges else "removals" if removals else None
    return await service.do("download", lambda: service.download(format, part))


@router.get("/apply", response_class=Response)
async def apply(service: Served) -> Response:
    """The served file, in its own format, with the pending changes made."""
    return await service.do("download", service.corrected)
