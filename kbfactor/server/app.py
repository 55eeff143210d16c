"""The FastAPI application: the routes, the page, and the status that each error gets."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from kbfactor import __version__
from kbfactor.core.errors import InputError, UnknownName
from kbfactor.curation.review import ConflictError
from kbfactor.server.access import PAGE, Access, Guard
from kbfactor.server.replies import KINDS_HEADER, NOTES_HEADER, logging_to_requests, refusal
from kbfactor.server.requests import MAX_BODY
from kbfactor.server.routes import router
from kbfactor.server.service import Service

_COMMON_CSS = PAGE.parents[1] / "api/report/templates/common.css"
_MAX_FAULTS = 5  # that one message names
_REFUSALS = {
    404: "An unknown entity, relation or kind. `nearest` lists the most similar names.",
    409: "The row has a verdict that the writer has not seen. Nothing was stored.",
    413: "A body or a list is past its limit.",
    422: "A bad argument.",
}


class Refusal(BaseModel):
    detail: str
    nearest: list[str] = []


def new_app(service: Service, access: Access) -> FastAPI:
    app = FastAPI(
        title="kbfactor",
        version=__version__,
        description="The replies are the JSON of the commands that have the same names. The "
        f"header `{NOTES_HEADER}` holds the notes that a command would print, as a JSON list. "
        f"`{KINDS_HEADER}` lists the kind of each, in the same order.",
        docs_url=None,  # those pages fetch their scripts from elsewhere
        redoc_url=None,
        max_body_size=MAX_BODY,
        lifespan=_lifespan,
        responses={
            status: {"model": Refusal, "description": text} for status, text in _REFUSALS.items()
        },
        exception_handlers=dict.fromkeys((InputError, RequestValidationError, OSError), _refuse),
    )
    app.state.service = service
    app.include_router(router)
    app.add_route("/", lambda _: FileResponse(PAGE / "index.html"), include_in_schema=False)
    app.add_route("/page/common.css", lambda _: FileResponse(_COMMON_CSS), include_in_schema=False)
    app.mount("/page", StaticFiles(directory=PAGE))
    app.add_middleware(Guard, access=access)
    return app


@asynccontextmanager
async def _lifespan(_: FastAPI) -> AsyncIterator[None]:
    with logging_to_requests():
        yield


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, UnknownName):
        return refusal(404, str(error), nearest=error.nearest)
    if isinstance(error, RequestValidationError):
        faults = (
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}." for fault in error.errors()
        )
        return refusal(422, " ".join([*faults][:_MAX_FAULTS]))
    if isinstance(error, OSError):
        return refusal(503, f"Nothing was saved: {error}. Check the server's disk, and try again.")
    return refusal(409 if isinstance(error, ConflictError) else 422, str(error))
