"""The routes under `/api`. Each hands its arguments to the Python function of the same name."""

from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import APIRouter, Body, Depends, Query, Request, Response

from kbfactor import __version__
from kbfactor.core.errors import InputError
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.server import requests
from kbfactor.server.replies import reply
from kbfactor.server.requests import Label, Top
from kbfactor.server.service import Service

router = APIRouter(prefix="/api")


async def _service(request: Request) -> Service:
    return request.app.state.service


Served = Annotated[Service, Depends(_service)]


def _choices(service: Service, asked: requests.Narrowed, leaving: set[str]) -> dict[str, Any]:
    allowed = {"heads": service.entities(asked.heads), "tails": service.entities(asked.tails)}
    return asked.model_dump(exclude=leaving) | allowed


@router.get("/health")
async def health(service: Served) -> Response:
    """What is served. `working` gives the stage of each search that is running."""
    data, state = service.data, service.run._ready.run
    about = {"status": "ok", "version": __version__, "data": data.name}
    about |= {"model": state.settings.model, "preset": state.settings.preset}
    counts = {"entities": len(data.entities), "relations": len(data.relations)}
    counts |= {"facts": service.catalogue.fact_count, "verdicts": len(state.verdicts.given)}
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
        return rows or service.run.predict(**_choices(service, asked, set()))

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
        rows = [{name: text or "?" for name, text in own} for own in asked.queries]
        return service.run.predict_many(pd.DataFrame(rows), **choices, **asked.tables())

    return await service.do("batch", work)


@router.post("/score")
async def score(service: Served, asked: requests.Triples) -> Response:
    """A row for each triple, in order."""

    def work() -> pd.DataFrame:
        rows = pd.DataFrame(map(dict, asked.triples))
        return service.run.score(rows, explain=asked.explain, **asked.tables())

    return await service.do("batch", work)


@router.get("/discover")
async def discover(service: Served, asked: Annotated[requests.Discover, Query()]) -> Response:
    """The likeliest missing facts. The first search can take a minute, and later ones reuse it."""
    return await service.do(
        "discover", lambda: service.run.discover(**_choices(service, asked, set()))
    )


@router.get("/audit")
async def audit(service: Served, asked: Annotated[requests.Audit, Query()]) -> Response:
    """The stated facts that are most likely to be wrong."""
    return await service.do("audit", lambda: service.run.audit(**dict(asked)))


@router.get("/duplicates")
async def duplicates(service: Served, asked: Annotated[requests.Listing, Query()]) -> Response:
    """The pairs of entities that are likely one."""
    return await service.do("duplicates", lambda: service.run.duplicates(**dict(asked)))


@router.get("/verdicts")
async def verdicts(service: Served) -> Response:
    """Every stored verdict. `list` says whether it is on a lead, a stated fact or a pair."""
    return await service.do("lookup", service.verdicts)


@router.post("/verdicts")
async def review(service: Served, rows: Annotated[requests.Verdicts, Body()]) -> Response:
    """Store verdicts on facts or on pairs. They are on disk before the reply is sent."""
    return await service.do("verdicts", lambda: service.review([*map(dict, rows)]))


@router.get("/export", response_class=Response)
async def export(
    service: Served,
    format: Literal["csv", "tsv", "xlsx", "parquet", "ttl", "nt", "neo4j.csv"] = "csv",
    removals: bool = False,
) -> Response:
    """A file of the accepted facts or, with `removals`, of the stated facts that were rejected."""
    return await service.do("lookup", lambda: service.download(format, removals))
