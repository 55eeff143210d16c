"""Editing a JSON document record by record, so that all its other text stays."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kbfactor.core.text import cell_text, tidy
from kbfactor.data.changes.rows import Job, uneditable
from kbfactor.data.changes.text_files import JsonLinesEditor, united
from kbfactor.data.formats.editing import RowEdits

_GAP = re.compile(r"[\s,:]*")


def json_editor(job: Job) -> JsonLinesEditor:
    """Return the editor of a .json file, which may hold JSON Lines, as APOC's do."""
    parsed = job.parsed
    if parsed.is_derived or not parsed.layout:  # an ontology has no layout
        raise uneditable(f"{parsed.name}, since it is no list of edges that name their nodes by id")
    return JsonLinesEditor(job) if parsed.dialect.is_json_lines else JsonEditor(job)


class JsonEditor(JsonLinesEditor):
    """A row is an entry of the document, or of its list `edges` or `links`."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._file = job.lines()
        self._document = text = "".join(self._file.lines)
        whole = slice(len(text) - len(text.lstrip()), len(text.rstrip()))
        lists = {"edges": whole}
        if text[whole.start] == "{":
            spans = [*_entries(text, whole)]
            lists = {
                json.loads(text[key]): value
                for key, value in zip(spans[::2], spans[1::2], strict=True)
                if text[value.start] == "["
            }
        edges = lists.get("edges", lists.get("links"))
        self._edge_spans = [*_entries(text, edges)] if edges else []
        self._node_spans = [*_entries(text, lists["nodes"])] if "nodes" in lists else []
        self._lines = [text[span] for span in self._edge_spans]
        self._node_records = [json.loads(text[span]) for span in self._node_spans]
        self._positions = {_label(node): n for n, node in enumerate(self._node_records)}
        self.nodes |= self._positions.keys()

    def write(self, edits: RowEdits) -> bytes:
        added = self._edit_lines(edits)
        lists = [(self._edge_spans, self._lines + added)]
        if self._node_spans:
            lists.append((self._node_spans, self._node_texts()))
        text = self._document
        for spans, entries in sorted(lists, key=lambda pair: -pair[0][0].start):
            before = text[: spans[0].start]
            separator = "," + before[len(before.rstrip()) :]
            if len(spans) > 1:
                separator = text[spans[0].stop : spans[1].start]
            text = before + separator.join(filter(None, entries)) + text[spans[-1].stop :]
        self._file.lines = [text]
        return self._file.encoded()

    def _node_texts(self) -> list[str]:
        """Return the entries of the nodes, after the merges and with any new entity."""
        texts = [self._document[span] for span in self._node_spans]
        like = texts[0]
        for dropped, kept in self.job.changes.merges.items():
            if (old := self._positions.get(dropped)) is None:
                continue
            texts[old] = ""
            if (new := self._positions.get(kept)) is not None:
                record = json.loads(texts[new])
                filled = united(record, self._node_records[old])
                texts[new] = texts[new] if filled == record else self._text(filled, texts[new])
        ends = dict.fromkeys(end for fact in self.job.changes.added for end in fact[::2])
        known = self.nodes.union(self.job.data.entities)
        key = _id_key(self._node_records[0])
        return texts + [self._text({key: end}, like) for end in ends if end not in known]

    def _text(self, record: Any, like: str) -> str:
        """Return a record's text, which is indented if the one that it is `like` is."""
        margins = re.findall(r"\n([ \t]*)", like)
        if not margins:
            return super()._text(record, like)
        indent = margins[0].removeprefix(margins[-1])
        text = json.dumps(record, ensure_ascii=like.isascii(), indent=indent)
        return text.replace("\n", self._file.newline + margins[-1])


def _entries(text: str, container: slice) -> Iterator[slice]:
    """Yield where each entry of a JSON list lies, or each key and each value of an object."""
    decoder = json.JSONDecoder()
    stop = container.start + 1
    while (gap := _GAP.match(text, stop)) and gap.end() < container.stop - 1:
        stop = decoder.raw_decode(text, gap.end())[1]
        yield slice(gap.end(), stop)


def _id_key(node: Any) -> str:
    keys = {key.lower(): key for key in node} if isinstance(node, dict) else {}
    return next((keys[word] for word in ("id", "key", "name") if word in keys), "id")


def _label(node: Any) -> str:
    return tidy(cell_text(node.get(_id_key(node)) if isinstance(node, dict) else node).strip())
