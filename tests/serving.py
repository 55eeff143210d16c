"""A real `kbfactor serve` on a free port of loopback, and a client for it."""

import http.client
import json
import re
import shutil
import subprocess
import sys
import tempfile
from typing import NamedTuple
from urllib.parse import urlencode

from conftest import FAMILY_RUN


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def notes(self):
        return json.loads(self.headers["Kbfactor-Notes"])


class Server:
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

    def get(self, route, headers=(), **values):
        return self.send("GET", f"/api/{route}?{urlencode(values, doseq=True)}", None, headers)

    def post(self, route, document, headers=()):
        headers = {"Content-Type": "application/json", **dict(headers)}
        return self.send("POST", f"/api/{route}", json.dumps(document), headers)


def copied(folder, run=FAMILY_RUN):
    """Verdicts change a run's folder, so a fixture is never served as it is."""
    return shutil.copytree(run, folder / "run")
