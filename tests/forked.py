"""Real processes that start at once, since they are forked from one that has imported TensorFlow.

That server has imported nothing of kbfactor, and has run no TensorFlow operation.
"""

import gc
import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["keras", "tensorflow", "numba.np.arraymath", "pandas"])


class Python:
    """`python -c SCRIPT ...` or `python -m MODULE ...`, with more variables in its environment."""

    def __init__(self, *arguments, cwd=None, **environment):
        self._folder = tempfile.TemporaryDirectory()
        self._files = [Path(self._folder.name, name) for name in ("out", "errors")]
        for file in self._files:
            file.touch()
        variables = os.environ | {name: str(value) for name, value in environment.items()}
        given = [*map(str, arguments)], cwd or os.getcwd(), variables, self._files
        self.process = _CONTEXT.Process(target=_run, args=given, daemon=True)
        self.process.start()

    @property
    def errors(self):
        """What it has written to standard error so far."""
        return self._files[1].read_text("utf-8")

    def ended(self, status=0):
        """Wait for it to end with this status, and give its standard output and standard error."""
        self.process.join(240)
        assert self.process.exitcode == status and "Traceback" not in self.errors, self.errors
        return self._files[0].read_text("utf-8"), self.errors

    def kill(self):
        self.process.kill()
        self.process.join()


def _run(arguments, cwd, environment, files):
    gc.freeze()  # or each search for garbage would copy the server's pages
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, file in enumerate(files, 1):
        os.dup2(os.open(file, os.O_WRONLY), descriptor)
    flag, target, *rest = arguments
    sys.argv = [target, *rest]
    if flag == "-c":
        exec(target, {"__name__": "__main__"})
    else:
        runpy.run_module(target, run_name="__main__")
