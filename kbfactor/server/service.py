"""The run behind the routes: its verdicts, and the threads on which its work is done."""

from collections.abc import Callable, Iterable
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote
from zipfile import ZipFile

from anyio import CapacityLimiter, to_thread
from starlette.responses import Response

from kbfactor.api.run import Run
from kbfactor.api.served import ServedRun
from kbfactor.core.errors import InputError
from kbfactor.curation.decisions import Decision, row_decisions
from kbfactor.curation.history import change_rows, labelled, verdict_rows
from kbfactor.curation.write_back import note_set_aside, pending_changes, write_changes
from kbfactor.data.candidates import entities_of_kind, kinds_of
from kbfactor.data.changes import Changes
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.reading.verdict_sheets import KEEP, REPLACEMENT
from kbfactor.data.reading.verdicts import MEANINGS, REPLACE, VERDICT
from kbfactor.data.splits.updating import source_of
from kbfactor.data.verdicts import PAIR, Verdicts
from kbfactor.inference.answers import warm_up
from kbfactor.server.batching import Batcher
from kbfactor.server.catalogue import Catalogue
from kbfactor.server.overview import Overview
from kbfactor.server.replies import RequestLog, reply, request_log

# Each kind of work has a thread and a queue of its own, so a search never holds up a question.
QUEUES = (
    *("question", "batch", "search", "lookup", "schema", "completeness"),
    *("verdicts", "download", "discover", "audit", "duplicates"),
)


class Service:
    """A served run, with a queue for each kind of work."""

    def __init__(self, run: Run, verdicts_file: Path | None) -> None:
        self.run = run
        self.served = ServedRun(run, verdicts_file)
        self.data = run.data
        self.store = self.served.store
        self.catalogue = Catalogue(self.data)
        self.overview = Overview(run, self.catalogue)
        self.batcher = Batcher(self.served)
        self._kinds = {kind.casefold() for kind in kinds_of(self.data)}
        self._threads = {name: CapacityLimiter(1) for name in QUEUES}
        self._working: dict[str, RequestLog] = {}
        warm_up(self.served.predictor())

    async def do(self, queue: str, work: Callable[[], Any]) -> Response:
        """Do the work on its queue's thread, and return its result with the notes that it logs."""

        def answer() -> Response:
            with request_log() as self._working[queue]:
                try:
                    return reply(work(), self._working[queue].notes)
                finally:
                    del self._working[queue]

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

    def review(self, rows: list[dict[str, Any]], by: str | None) -> dict[str, int]:
        """Store the verdicts of a request, and return the counts of `Run.review`."""
        verdicts = self.store.current()
        decisions = [found for row in rows for found in self._decisions(verdicts, row)]
        stated = verdicts.stated(found.key for found in decisions if len(found.key) == 3)
        decisions = [found._replace(was_stated=found.key in stated) for found in decisions]
        return self.served.reviewer(by).decide(decisions)

    def verdicts(self, **choices: Any) -> list[dict[str, Any]]:
        """Return the `verdict_rows`. A replaced fact also has its `new_head` or `new_tail`."""
        verdicts = self.store.current()
        better = {found.replaces: key for key, found in verdicts.given.items() if found.replaces}
        rows = verdict_rows(verdicts, **choices)
        for row in rows:
            if key := better.get(tuple(map(row.get, COLUMNS))):  # type: ignore[arg-type]
                new = labelled(key, self.data.names)
                end = "head" if new["head"] != row["head"] else "tail"
                row |= {f"new_{end}": new[end], f"new_{end}_name": new[f"{end}_name"]}
        return rows

    def undo(self, by: str | None) -> list[dict[str, Any]]:
        """Take back a writer's latest verdicts, and return their rows, each with its `list`."""
        keys = self.served.reviewer(by).undo()
        kinds = {entry.key: entry.kind for entry in self.store.current().history if entry.undoes}
        return [labelled(key, self.data.names) | {"list": kinds[key]} for key in keys]

    def changes(self) -> list[dict[str, Any]]:
        """Return a row for each pending change."""
        verdicts = self.store.current()
        note_set_aside(verdicts)
        return change_rows(pending_changes(verdicts), self.data.names)

    def download(self, ending: str, part: str | None) -> Response:
        """Return the main file of an export, or its `part`: the removals or the merges."""
        verdicts = self.store.current()
        changes = pending_changes(verdicts)
        with TemporaryDirectory() as folder:
            out = Path(folder, f"accepted.{ending}")
            files: dict[str | None, list[Path]] = {None: [], "removals": [], "merges": []}
            for path in write_changes(source_of(verdicts), changes, out, overwrite=False):
                word = path.name.split(".")[1]
                files[word if word in files else None].append(path)
            if not files[part]:
                if part == "merges" and not changes.merges:
                    raise InputError("No merge is pending, so there is no file of merges.")
                if ending in ("ru", "cypher") or part == "merges":
                    raise InputError(
                        f"There is no file of {part} in the format {ending}: they are among its "
                        "other changes. For a list of them, choose csv."
                    )
                empty = out.with_name(f"empty.{ending}")
                files[part] = write_changes(self.data, Changes(), empty, overwrite=False)
            name = f"{part or 'accepted'}.{ending}"
            if len(files[part]) == 1:
                return _attachment(name, files[part][0].read_bytes())
            with ZipFile(packed := BytesIO(), "w") as archive:
                for path in files[part]:
                    archive.write(path, path.name)
            return _attachment(f"{name}.zip", packed.getvalue())

    def corrected(self) -> Response:
        """Return the served file with the pending changes made."""
        with TemporaryDirectory() as folder:
            path = self.served.write_corrected(Path(folder))
            return _attachment(path.name, path.read_bytes())

    def _decisions(self, verdicts: Verdicts, row: dict[str, Any]) -> list[Decision]:
        """Return what one row of a request decides, with labels in place of any names."""

        def label(column: str) -> str:
            if column == "relation":
                return self.data.names.known_label(column, row[column].strip(), verdicts.relations)
            return self.data.names.known_label("entity", row[column].strip(), verdicts.entities)

        is_pair = PAIR[0] in row
        columns = PAIR if is_pair else COLUMNS
        key = tuple(row[column] for column in columns)
        if not verdicts.on(tuple(sorted(key)) if is_pair else key):  # or its labels may be gone
            key = tuple(map(label, columns))
        further = [KEEP] if is_pair else REPLACEMENT if row[VERDICT] == REPLACE else []
        others = {column: label(column) for column in further if row[column]}
        decision = Decision(key, MEANINGS[row[VERDICT]], "this request", seen=row["seen"])
        try:
            return [*row_decisions(decision, row[VERDICT], others)]
        except ValueError as problem:
            raise InputError(f"Nothing was stored: {problem}.") from None


def _attachment(name: str, content: bytes) -> Response:
    spelled = f'filename="{name}"' if quote(name) == name else f"filename*=utf-8''{quote(name)}"
    headers = {"content-disposition": f"attachment; {spelled}"}
    return Response(content, 200, headers, "application/octet-stream")
