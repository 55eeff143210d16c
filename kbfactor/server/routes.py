"""The routes under `/api`. Each hands its arguments to the Python function of the same name."""

import inspect
from collections.abc import Collection
from functools import partial
from typing import Annotated, Any, Literal

import pandas as pd
from anyio import from_thread
from fastapi import APIRouter, Body, Depends, Query, Request, Response
from pydantic import BaseModel, Field

from kbfactor import __version__
from kbfactor.api.requests import VerdictsRequest
from kbfactor.core.errors import InputError
from kbfactor.curation.history import tally
from kbfactor.curation.requests import FIND_REQUESTS, FindRequest
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.server import requests
from kbfactor.server.replies import reply
from kbfactor.server.requests import Label, Start, Top, Words, Writer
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
    settings = service.served.state.settings
    return reply(
        {
            "status": "ok",
            "version": __version__,
            "data": data.name,
            "model": settings.model,
            "preset": settings.preset,
            "verdicts_file": str(service.store.file),
            "entities": len(data.entities),
            "relations": len(data.relations),
            "facts": service.catalogue.fact_count,
            "verdicts": len(service.store.current().given),
            "working": service.stages(),
        }
    )


@router.get("/overview")
async def overview(service: Served) -> Response:
    """What was read: the splits, kinds and attributes, and the rows that gave no fact."""
    return await service.do("lookup", lambda: service.overview.read)


@router.get("/schema")
async def schema(service: Served) -> Response:
    """What holds in the graph: the rows of `schema`, without `exception_facts`."""
    return await service.do("schema", lambda: service.overview.rules)


@router.get("/completeness")
async def completeness(service: Served) -> Response:
    """The share of its true facts that each relation seems to lack. `rough` if few facts tell."""
    return await service.do("completeness", service.served.completeness)


@router.get("/search")
async def search(
    service: Served, q: Words = "", start: Start = 0, top: Top = 10, new: bool = False
) -> Response:
    """The entities whose id or name holds the words of `q`, or else the nearest ones.

    `match` is `exact`, `partial` or `near`. The header `Kbfactor-Total` counts all of them.
    With `new`, it lists only entities that have node data and no fact.
    """
    find = partial(service.catalogue.search, start=start, top=top, new=new)
    return await service.do("search", lambda: find(q))


@router.get("/entity")
async def entity(service: Served, entity: Label) -> Response:
    """An entity's id, name, kind and attributes, and its number of facts."""
    return await service.do("lookup", lambda: service.catalogue.entity(entity))


@router.get("/facts")
async def facts(
    service: Served,
    *,
    entity: Label,
    relation: Label | None = None,
    end: Literal["head", "tail"] | None = None,
    q: Words = "",
    start: Start = 0,
    top: Top = 1000,
) -> Response:
    """The stated facts that have this entity at that `end`, or at either.

    `known` names each one's split. The header `Kbfactor-Total` counts all of them.
    """
    find = partial(service.catalogue.facts, relation=relation, end=end, words=q)
    return await service.do("lookup", lambda: find(entity, start=start, top=top))


@router.get("/groups")
async def groups(service: Served, entity: Label, q: Words = "", top: Top = 10) -> Response:
    """For each relation and `end` of this entity's facts, their `count` and the first of them."""
    return await service.do("lookup", lambda: service.catalogue.groups(entity, q, top))


@router.get("/hierarchy")
async def hierarchy(
    service: Served, entity: Label, relation: Label | None = None, start: Start = 0, top: Top = 10
) -> Response:
    """For each hierarchy, a `line` from a root down to this entity, and some entities `below`."""
    find = service.overview.hierarchies
    return await service.do("schema", lambda: find(entity, relation, start, top))


@router.get("/relations")
async def relations(service: Served) -> Response:
    """Every relation, with its number of facts and the relations that are its `mirrors`."""
    return await service.do("lookup", lambda: service.catalogue.relations)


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
        choices = _choices(service, asked, {"triples", *requests.NewData.model_fields})
        return service.run.score(rows, **choices, **asked.tables())

    return await service.do("batch", work)


def _add_search(request: type[FindRequest]) -> None:
    """Add the route of `discover`, `audit` or `duplicates`."""
    name = request.command
    parameters = requests.exposed(request)

    async def route(
        service: Served,
        asked: Annotated[parameters, Query()],  # type: ignore[valid-type]
        connection: Request,
    ) -> Response:
        def work() -> Any:
            if from_thread.run(connection.is_disconnected):  # it left while it was in the queue
                return []
            return getattr(service.run, name)(**_choices(service, asked))

        return await service.do(name, work)

    router.get(f"/{name}", name=name, description=inspect.getdoc(request))(route)


for find_request in FIND_REQUESTS:
    _add_search(find_request)


class VerdictFilter(requests.exposed(VerdictsRequest)):  # type: ignore[misc]
    entity: Label | None = Field(None, description="List only the rows that have this label.")


@router.get("/verdicts")
async def verdicts(service: Served, asked: Annotated[VerdictFilter, Query()]) -> Response:
    """The stored verdicts, oldest first. `list` names the search that such a row comes from."""
    return await service.do("lookup", lambda: service.verdicts(**asked.model_dump()))


@router.get("/tally")
async def count_verdicts(service: Served, by: Writer | None = None) -> Response:
    """The counts of verdicts by list, and those of this writer that another has `overruled`."""
    return await service.do("lookup", lambda: tally(service.store.current(), by))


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
