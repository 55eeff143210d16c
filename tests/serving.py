"""Two ways to reach the HTTP service: in this process, or as a real `kbfactor serve`."""

import http.client
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from conftest import FAMILY_RUN
from starlette.testclient import TestClient

from kbfactor.server.access import Access
from kbfactor.server.app import new_app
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

    def __init__(self, run, token=None):
        app = new_app(Service(run, None), Access.of("127.0.0.1", token, ()))
        self._client = TestClient(app, base_url=self.url, follow_redirects=False)

    def __enter__(self):
        self._client.__enter__()
        return self

    def __exit__(self, *error):
        self._client.__exit__(*error)

    def send(self, method, path, body=None, headers=()):
        found = self._client.request(method, path, content=body, headers=dict(headers))
        return Reply(found.status_code, found.headers, found.content)


class Server(Routes):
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
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
        )
        found = re.fullmatch(
            r"Serving at (http://127.0.0.1:(\d+)/)\n", self.process.stdout.readline()
        )
        assert found, self.errors
        self.url, self.port = found[1], int(found[2])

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

    def send(self, method, path, body=None, headers=()):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body, dict(headers))
            found = connection.getresponse()
            return Reply(found.status, found.headers, found.read())
        finally:
            connection.close()


def copied(folder, run=FAMILY_RUN):
    """Verdicts change a run's folder, so a fixture is never served as it is."""
    return shutil.copytree(run, folder / "run")
