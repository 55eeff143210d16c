"""`kbfactor.serve`: a run, or an instant run of some data, behind HTTP."""

from __future__ import annotations

import os
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kbfactor.api.instant import run_for
from kbfactor.api.run import Run
from kbfactor.core.errors import InputError, require_keywords

if TYPE_CHECKING:
    from kbfactor.data.sources import NamesSource, Source


def serve(
    data: Run | Source,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    allow_host: str | Iterable[str] = (),
    verdicts: str | os.PathLike[str] | None = None,
    names: NamesSource | None = None,
    progress: bool = False,
    **reading: Any,
) -> None:
    """Serve an HTTP interface, and a page to explore and review, until interrupted.

    It prints its address once it is ready. It needs the extra `serve`.

    Args:
        data: A `Run`, the folder of one, or anything that `load_dataset` takes.
        host: The address to listen on. Any but loopback needs a `token`.
        port: The port to listen on, or 0 for a free one.
        token: A secret that every request must carry.
        allow_host: The names by which clients reach this machine, beside its addresses.
        verdicts: The JSON file that keeps the verdicts, if there is no run folder to keep them.
            The default is `NAME.verdicts.json` in the current folder.
        names: A table of id, name and perhaps kind.
        progress: Report each stage on standard error.
        **reading: The options of `load_dataset` that say how to read a file.

    Example:
        ```python
        kbfactor.serve("runs/geo", port=8000)
        ```
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError(
            'serve needs the extra `serve`. Install it with pip install ".[serve]" in '
            "kbfactor's folder."
        )
    from kbfactor.server.access import Access
    from kbfactor.server.running import listening, run_server
    from kbfactor.server.service import Service

    access = Access.of(host, token, allow_host)
    with listening(host, port) as listener:  # first, so that a port in use costs no wait
        run = data if isinstance(data, Run) else run_for(data, names, progress, reading, False)
        require_keywords("serve", reading, ())
        service = Service(run, None if verdicts is None else Path(verdicts).expanduser())
        run_server(service, access, listener)
