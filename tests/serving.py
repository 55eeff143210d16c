"""Three ways to reach the HTTP service: with no socket, in a thread, or as a real command."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from typing import NamedTuple
from urllib.parse import urlencode

from conftest import FAMILY_RUN
from starlette.testclient import TestClient

from kbfactor.server.access import Access
from kbfactor.server.app import new_app
from kbfactor.server.running import listening, serving
from kbfactor.server.service import Service


class Reply(NamedTuple):
    status: int
    headers: Mapping
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def notes(self):
        return json.loads(self.headers["Kbfactor-Notes"])

    @property
    def note_kinds(self):
        return json.loads(self.headers["Kbfactor-Note-Kinds"])


class Routes:
    def get(self, route, headers=(), **values):
        return self.send("GET", f"/api/{route}?{urlencode(values, doseq=True)}", None, headers)

    def post(self, route, document, headers=()):
        headers = {"Content-Type": "application/json", **dict(headers)}
        return self.send("POST", f"/api/{route}", json.dumps(document), headers)


class Client(Routes):
    """The application of a run, with no socket."""

    port = 8000
    url = f"http://127.0.0.1:{port}/"

    def __init__(self, run, signs_in=True):
        app = new_app(Service(run, None), Access.of("127.0.0.1", "secret", ()))
        headers = {"Authorization": "Bearer secret"} if signs_in else {}
        self._client = TestClient(app, base_url=self.url, follow_redirects=False, headers=headers)

    def __enter__(self):
        self._client.__enter__()
        return self

    def __exit__(self, *error):
        self._client.__exit__(*error)

    def send(self, method, path, body=None, headers=()):
        found = self._client.request(method, path, content=body, headers=dict(headers))
        return Reply(found.status_code, found.headers, found.content)


class Listening(Routes):
    """A server at a `port` of loopback. Requests carry its `token`, if it made one."""

    def send(self, method, path, body=None, headers=()):
        signed = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body, signed | dict(headers))
            found = connection.getresponse()
            return Reply(found.status, found.headers, found.read())
        finally:
            connection.close()


class Hosted(Listening):
    """The server of a run, in a thread of this process. Each start makes a new token."""

    def __init__(self, run):
        self.run, self.port = run, 0

    def start(self, token=None):
        self._stack = ExitStack()
        access = Access.of("127.0.0.1", token, ())
        listener = self._stack.enter_context(listening("127.0.0.1", self.port))
        self.token, self.port = access.token, listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        self.service = Service(self.run, None)
        self._stack.enter_context(serving(self.service, access, listener))
        return self

    def stop(self, *_):
        self._stack.close()

    __enter__, __exit__ = start, stop


class Server(Listening):
    """The command, in a process of its own, on a free port of loopback."""

    def __init__(self, *arguments, port=0, cwd=None):
        self._command = [sys.executable, "-m", "kbfactor", "serve", *map(str, arguments)]
        self.port, self._cwd = port, cwd
        self.start()

    def start(self):
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*self._command, f"--port={self.port}"],
            cwd=self._cwd,
            env=os.environ | {"KBFACTOR_TOKEN": ""},
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
        )
        found = re.fullmatch(
            r"Serving at (http://127.0.0.1:(\d+)/)(?:\?token=(\w+))?\n",
            self.process.stdout.readline(),
        )
        assert found, self.errors
        self.url, self.port, self.token = found[1], int(found[2]), found[3]

    @property
    def errors(self):
        self._errors.seek(0)
        return self._errors.read()

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        assert "Traceback" not in self.errors, self.errors


def copied(folder, run=FAMILY_RUN):
    """Verdicts change a run's folder, so a fixture is never served as it is."""
    return shutil.copytree(run, folder / "run")
