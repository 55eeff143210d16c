"""Taking a port, and running uvicorn on it."""

import errno
import gc
import socket
from contextlib import suppress
from threading import Thread

import uvicorn

from kbfactor.core.errors import InputError
from kbfactor.core.text import log_progress
from kbfactor.server.access import Access
from kbfactor.server.app import new_app
from kbfactor.server.service import Service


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


def run_server(service: Service, access: Access, listener: socket.socket) -> None:
    """Serve requests until Ctrl-C."""
    host, port = listener.getsockname()[:2]
    config = uvicorn.Config(
        new_app(service, access),
        log_level="warning",
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    gc.freeze()  # a search for garbage among the run's objects would stall requests
    # In a thread of its own, since Jupyter's already has an event loop.
    thread = Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    print(f"Serving at http://{f'[{host}]' if ':' in host else host}:{port}/", flush=True)
    log_progress(True, f"Verdicts are kept in {service.store.file}. Ctrl-C stops the server.")
    log_progress(
        bool(access.token), "To open the page, add ?token= and your token to that address."
    )
    with suppress(KeyboardInterrupt):
        while thread.is_alive():
            thread.join(0.2)
    server.should_exit = True
    thread.join()
    gc.unfreeze()
