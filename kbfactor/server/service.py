"""The run behind the routes: its verdicts, and the threads on which its work is done."""

from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from anyio import CapacityLimiter, to_thread
from starlette.responses import Response

from kbfactor.api.run import Run
from kbfactor.api.served import ServedRun
from kbfactor.curation import sheets
from kbfactor.curation.write_back import changes
from kbfactor.data.candidates import entities_of_kind, kinds_of
from kbfactor.data.dataset import find_triples
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.reading.verdicts import VERDICT, guarded
from kbfactor.data.verdicts import PAIR
from kbfactor.inference.answers import warm_up
from kbfactor.server.batching import Batcher
from kbfactor.server.catalogue import Catalogue
from kbfactor.server.replies import RequestLog, reply, request_log
from kbfactor.store.run_files import stored_verdicts

# Each kind of work has a thread and a queue of its own, so a search never holds up a question.
QUEUES = ("question", "batch", "lookup", "verdicts", "discover", "audit", "duplicates")


class Service:
    """A served run, with a queue for each kind of work."""

    def __init__(self, run: Run, verdicts_file: Path | None) -> None:
        self.run = run
        self.served = ServedRun(run, verdicts_file)
        self.data = run.data
        self.verdicts_file = self.served.verdicts_file
        self.catalogue = Catalogue(self.data)
        self.batcher = Batcher(self.served)
        self._kinds = {kind.casefold() for kind in kinds_of(self.data)}
        self._threads = {name: CapacityLimiter(1) for name in QUEUES}
        self._working: dict[str, RequestLog] = {}
        self._stamp: tuple[int, ...] | None = None  # of the file, when it was last read
        self._read_verdicts()
        warm_up(self.served.predictor())

    async def do(self, queue: str, work: Callable[[], Any]) -> Response:
        """Do the work on its queue's thread, and return its result with the notes that it logs."""

        def answer() -> Response:
            with request_log() as self._working[queue]:
                try:
                    return reply(work(), self._working[queue].notes)
                finally:
                    del self._working[queue]

        if self._stamp != self._current_stamp():  # a sheet may have been reviewed meanwhile
            await to_thread.run_sync(self._read_verdicts, limiter=self._threads["verdicts"])
        limiter = self._threads[queue]
        return await to_thread.run_sync(answer, limiter=limiter, abandon_on_cancel=True)

    def stages(self) -> dict[str, str | None]:
        """Return the latest line of progress of each queue that is working."""
        return {queue: log.stage for queue, log in self._working.copy().items()}

    def entities(self, texts: Iterable[str]) -> list[str] | None:
        """Return the labels that kinds and entities stand for, as a list, which is never a file."""
        labels: list[str] = []
        for text in dict.fromkeys(texts):
            of_kind = entities_of_kind(self.data, text) if text.casefold() in self._kinds else None
            labels += [text] if of_kind is None else self.data.entities[of_kind].tolist()
        return labels or None

    def verdicts(self) -> list[dict[str, Any]]:
        """In the order in which they were first given."""
        given, names = self.served.state.verdicts.given, self.data.names
        facts = pd.DataFrame([key for key in given if len(key) == 3], None, COLUMNS, object)
        are_stated = iter(find_triples(self.data.encode(facts), self.data.known()) >= 0)
        rows = []
        for key, own in given.items():
            row: dict[str, Any] = {}
            for column, label in zip(PAIR if len(key) == 2 else COLUMNS, key, strict=True):
                known = names.relations if column == "relation" else names.entities
                row |= {column: label, f"{column}_name": known.get(label)}
            of = "duplicates" if len(key) == 2 else "audit" if next(are_stated) else "discover"
            rows.append(row | {VERDICT: "yes" if own.is_true else "no", "list": of})
        return rows

    def review(self, rows: list[dict[str, str]]) -> dict[str, int]:
        """They are on disk when this returns."""
        for row in rows:
            for column in row.keys() - {VERDICT}:
                find = self.data.relation_label if column == "relation" else self.data.entity_label
                row[column] = guarded(find(row[column]) or "", is_typed=True)
        return self.run.review(pd.DataFrame(rows, columns=[*COLUMNS, *PAIR, VERDICT], dtype=object))

    def download(self, ending: str, are_removals: bool) -> Response:
        name = f"{'removals' if are_removals else 'accepted'}.{ending}"
        with TemporaryDirectory() as folder:
            sheets.write(
                self.data, changes(self.served.state, are_removals), path := Path(folder, name)
            )
            headers = {"content-disposition": f'attachment; filename="{name}"'}
            return Response(path.read_bytes(), 200, headers, "application/octet-stream")

    def _current_stamp(self) -> tuple[int, ...] | None:
        try:
            found = self.verdicts_file.stat()
        except OSError:
            return None
        return found.st_ino, found.st_mtime_ns, found.st_size

    def _read_verdicts(self) -> None:
        if (stamp := self._current_stamp()) != self._stamp:
            if (stored := stored_verdicts(self.verdicts_file)) != self.served.state.verdicts:
                self.served.predictor().take_verdicts(stored)
            self._stamp = stamp
