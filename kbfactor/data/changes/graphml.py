"""Editing GraphML by splicing its own XML, so that all its other content stays."""

import re
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from kbfactor.core.text import tidy
from kbfactor.data.changes.rows import Job, TableEditor
from kbfactor.data.formats.editing import Cells, Copy, RowEdits, inexpressible
from kbfactor.data.formats.files import read_bytes

_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ENDS = ("source", "target")


@dataclass
class _Element:
    tag: str  # with any prefix
    attributes: dict[str, str]
    start: int  # in bytes
    inner: slice = field(default_factory=lambda: slice(0))
    stop: int = 0
    children: list["_Element"] = field(default_factory=list)

    def named(self, name: str) -> list["_Element"]:
        return [child for child in self.children if child.tag.rpartition(":")[2] == name]

    def data(self) -> dict[str, "_Element"]:
        return {child.attributes.get("key", ""): child for child in self.named("data")}


class GraphmlEditor(TableEditor):
    """A row is an edge. A column is one of its two ends, or one of its `data` elements."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        content = read_bytes(job.path)
        declared = re.match(rb"""[^>]*encoding=["']([\w.-]+)""", content)
        self._codec = declared[1].decode() if declared else "utf-8"
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            self._codec = "utf-16"
        self._xml = content.decode(self._codec).encode()
        root = _parsed(self._xml)
        self._graph = root.named("graph")[0]
        self._prefix = self._graph.tag.removesuffix("graph")
        self._keys = {
            key.attributes.get("attr.name"): key.attributes["id"]
            for key in root.named("key")
            if key.attributes.get("for", "all") in ("edge", "all")
        }
        self._nodes = {_label(node.attributes["id"]): node for node in self._graph.named("node")}
        self._edges = dict(enumerate(self._in_reading_order(), 1))
        self.nodes = set(self._nodes)

    def _in_reading_order(self) -> list[_Element]:
        import networkx

        graph = networkx.MultiDiGraph()
        graph.add_nodes_from(node.attributes["id"] for node in self._graph.named("node"))
        for edge in self._graph.named("edge"):
            graph.add_edge(*(edge.attributes[end] for end in _ENDS), element=edge)
        return [edge for *_, edge in graph.edges(data="element")]

    def write(self, edits: RowEdits) -> bytes:
        self._new_nodes: dict[str, None] = {}
        texts = [(self._edges[number], "") for number in edits.deleted]
        for number, cells in edits.changed.items():
            texts.append((self._edges[number], self._edge(cells, self._edges[number])))
        gained: dict[str, dict[str, _Element]] = {}
        for dropped, kept in self.job.changes.merges.items():
            if dropped in self._nodes:
                texts.append((self._nodes[dropped], ""))
                gained[kept] = self._nodes[dropped].data() | gained.get(kept, {})
        for kept, data in gained.items():
            if node := self._nodes.get(kept):
                lacking = [self._text(each) for key, each in data.items() if key not in node.data()]
                inner = self._xml[node.inner].decode() + "".join(lacking)
                texts += [(node, self._element("node", node.attributes, inner))] if lacking else []
        added = [self._edge(cells, None) for cells in edits.added]
        added[:0] = [self._element("node", {"id": name}, "") for name in self._new_nodes]

        pieces = []
        done = 0
        for element, text in sorted(texts, key=lambda pair: pair[0].start):
            before = self._xml[done : element.start]
            pieces += [before if text else before.rstrip(), text.encode()]
            done = element.stop
        last = self._graph.children[-1]
        before = self._xml[max(0, last.start - 200) : last.start]
        indent = before[len(before.rstrip()) :]
        pieces += [self._xml[done : last.stop], *(indent + text.encode() for text in added)]
        text = b"".join([*pieces, self._xml[last.stop :]]).decode()
        return text.encode(self._codec, "xmlcharrefreplace")

    def _edge(self, cells: Cells, old: _Element | None) -> str:
        """Return the XML of an edge that is like the `old` one, but has these cells."""
        attributes = dict(old.attributes) if old else {}
        inner = self._xml[old.inner].decode() if old else ""
        for column, cell in sorted(cells.items()):
            title = self.layout.title(column)
            if isinstance(cell, str) and _NOT_XML.search(cell):
                raise inexpressible(cell, "XML cannot hold a control character.")
            if title in _ENDS and isinstance(cell, Copy):
                attributes[title] = self._edges[cell.row].attributes[self.layout.title(cell.column)]
            elif title in _ENDS:
                attributes[title] = self._node_id(str(cell))
            else:
                key = self._key(column)
                new = self._data(key, cell)
                was = old.data().get(key) if old else None
                inner = inner.replace(self._text(was), new, 1) if was else inner + new
        return self._element("edge", attributes, inner)

    def _node_id(self, text: str) -> str:
        if node := self._nodes.get(_label(text)):
            return node.attributes["id"]
        self._new_nodes[text] = None
        return text

    def _key(self, column: int) -> str:
        title = self.layout.title(column)
        key = self._keys.get(title) or self._keys.get(title.removeprefix("edge "))
        if key is None:
            raise inexpressible(
                title,
                f"{self.job.parsed.name} keeps this only in an edge's graphics. Use `kbfactor "
                "export --accepted`.",
            )
        return key

    def _data(self, key: str, cell: Copy | str) -> str:
        text = "" if isinstance(cell, Copy) else escape(cell, {"\r": "&#13;"})
        if isinstance(cell, Copy):
            source = self._edges[cell.row].data().get(self._key(cell.column))
            text = self._xml[source.inner].decode() if source else ""
        return self._element("data", {"key": key}, text) if text else ""

    def _text(self, element: _Element) -> str:
        return self._xml[element.start : element.stop].decode()

    def _element(self, name: str, attributes: dict[str, str], inner: str) -> str:
        tag = self._prefix + name
        start = tag + "".join(f" {key}={quoteattr(value)}" for key, value in attributes.items())
        return f"<{start}>{inner}</{tag}>" if inner else f"<{start}/>"


def _label(node_id: str) -> str:
    return tidy(node_id.strip())


def _parsed(xml: bytes) -> _Element:
    """Return the root element, in which each element knows where it lies in the UTF-8 bytes."""
    parser = expat.ParserCreate("utf-8")
    stack = [_Element("", {}, 0)]

    def tag_end(start: int) -> int:
        tag = _TAG.match(xml, start)
        if tag is None:
            raise inexpressible("GraphML", "an entity holds its elements. Export it again.")
        return tag.end()

    def open_element(tag: str, attributes: dict[str, str]) -> None:
        element = _Element(tag, attributes, parser.CurrentByteIndex)
        stack[-1].children.append(element)
        stack.append(element)

    def close_element(_: Any) -> None:
        element = stack.pop()
        element.stop = tag_end(element.start)
        if not xml.endswith(b"/>", 0, element.stop):
            element.inner = slice(element.stop, parser.CurrentByteIndex)
            element.stop = tag_end(parser.CurrentByteIndex)

    parser.StartElementHandler = open_element
    parser.EndElementHandler = close_element
    parser.Parse(xml, True)
    return stack[0].children[0]
