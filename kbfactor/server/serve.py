"""`kbfactor.serve`: a run, or an instant run of some data, behind HTTP."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kbfactor.api.opening import opened
from kbfactor.api.requests import ServeRequest
from kbfactor.api.run import Run
from kbfactor.core.errors import InputError
from kbfactor.core.options import option_names, request_for
from kbfactor.data.options import ReadOptions

if TYPE_CHECKING:
    from kbfactor.data.sources import Source


def serve(data: Run | Source, **options: Any) -> None:
    """Serve an HTTP interface, and a page to explore and review, until interrupted.

    It prints its address once it is ready, with a new token unless you give one. It needs the
    extra `serve`.

    Args:
        data: A `Run`, the folder of one, or anything that `load_dataset` takes.
        **options: Those of `kbfactor serve --help`, with underscores: `host`, `port`, `token`,
            `allow_host`, `verdicts`, and those of `load_dataset` that say how to read a file.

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

    of_server = {name: options[name] for name in options.keys() - option_names(ReadOptions)}
    request = request_for("serve", ServeRequest, **of_server)
    token = request.token or os.environ.get("KBFACTOR_TOKEN")
    access = Access.of(request.host, token, request.allow_host or ())
    # First, so that a port in use costs no wait.
    with listening(request.host, request.port) as listener:
        run, _ = opened(data, ServeRequest, options)
        verdicts = None if request.verdicts is None else Path(request.verdicts).expanduser()
        run_server(Service(run, verdicts), access, listener)
