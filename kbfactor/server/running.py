"""Taking a port, and running uvicorn on it."""

import asyncio
import errno
import gc
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread
from time import monotonic

import uvicorn
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from kbfactor.core.errors import InputError
from kbfactor.core.text import log_progress
from kbfactor.server.access import Access
from kbfactor.server.app import new_app
from kbfactor.server.service import Service

MAX_CONNECTIONS = 200


class _BoundedProtocol(AutoHTTPProtocol):  # type: ignore[valid-type, misc]
    """At the limit, a new connection ends the oldest idle one, or is refused if all are busy.

    uvicorn's own limit leaves silent connections open, so they could lock every user out.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self.opened = monotonic()
        others = [other for other in self.connections if not other.transport.is_closing()]
        if len(others) > MAX_CONNECTIONS:
            idle = [other for other in others if not other.cycle or other.cycle.response_complete]
            min(idle, key=lambda other: other.opened).transport.close()


def listening(host: str, port: int) -> socket.socket:
    """Return a socket that listens at the address."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} is in use. Stop what is using it, or choose another with --port."
            ) from None
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port."
        ) from None
    # Otherwise a reply's body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serving(service: Service, access: Access, listener: socket.socket) -> Iterator[Thread]:
    """Serve requests during the block, in a thread, since Jupyter's own has an event loop."""
    config = uvicorn.Config(
        new_app(service, access),
        log_level="warning",
        proxy_headers=False,
        http=_BoundedProtocol,
        backlog=MAX_CONNECTIONS,
        ws="none",
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        server.should_exit = True
        thread.join()


def run_server(service: Service, access: Access, listener: socket.socket) -> None:
    """Print the address, and serve requests until Ctrl-C."""
    host, port = listener.getsockname()[:2]
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    # A token that the user chose may last for years, so it is kept out of logs.
    query = f"?token={access.token}" if access.is_token_new else ""
    gc.freeze()  # a search for garbage among the run's objects would stall requests
    with serving(service, access, listener) as thread, suppress(KeyboardInterrupt):
        print(f"Serving at {address}{query}", flush=True)
        log_progress(True, f"Verdicts are kept in {service.store.file}. Ctrl-C stops the server.")
        log_progress(not query, "The page will ask for your token.")
        while thread.is_alive():
            thread.join(0.2)
    gc.unfreeze()
