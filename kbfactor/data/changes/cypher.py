"""The changes as Cypher statements, which create no node and can be run twice without harm."""

import logging
import re
from collections.abc import Iterator

from kbfactor.data.changes.effects import Changes, Fact, facts_around
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.editing import inexpressible
from kbfactor.data.reading.column_names import as_word, header_option

logger = logging.getLogger(__name__)

_USUAL_PROPERTY = "id"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_INTEGER_TYPES = ("int", "integer", "long", "short", "byte")


def cypher_script(data: Dataset, changes: Changes, name: str) -> str:
    """Return the script, which has one statement to a line and is to be saved under this name."""
    script = _Script(data)
    statements = [line for fact in changes.removed for line in script.removal(fact)]
    for dropped, kept in changes.merges.items():
        statements += script.merge(dropped, kept)
    statements += [line for fact in changes.returning for line in script.removal(fact)]
    statements += map(script.addition, changes.added)
    if script.has_assumed:
        logger.warning(
            "%s finds a node by its property %r. If your store has another, give the data its "
            "Neo4j file of nodes with --nodes, under a header such as personId:ID.",
            name,
            _USUAL_PROPERTY,
        )
    if script.has_untyped_numbers:
        logger.warning(
            "%s takes ids such as 7 for text, as Neo4j's importer does by default. If your store "
            "has them as numbers, say so in the header of its nodes, as in id:ID{id-type:long}.",
            name,
        )
    return "".join(f"{statement};\n" for statement in statements)


class _Script:
    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._terms = data.terms
        self._nodes = data.with_described().entities
        self.has_assumed = False
        self.has_untyped_numbers = False

    def addition(self, fact: Fact) -> str:
        head, relation, tail = fact
        nodes = f"{self._match('h', head, count=1)} {self._match('t', tail, count=1)}"
        return f"{nodes} MERGE (h)-[:{self._types(relation)[0]}]->(t)"

    def removal(self, fact: Fact) -> Iterator[str]:
        head, relation, tail = fact
        nodes = f"{self._match('h', head)} {self._match('t', tail)}"
        for kind in self._types(relation):
            yield f"{nodes} MATCH (h)-[r:{kind}]->(t) DELETE r"

    def merge(self, dropped: str, kept: str) -> Iterator[str]:
        """Yield the statements that move a node's relationships and properties, and delete it.

        Plain Cypher cannot copy a relationship without naming its type. So only the types in the
        data are moved, and a node that still has another is not deleted.
        """
        nodes = f"{self._match('old', dropped)} {self._match('kept', kept, count=1)}"
        copies = [f"n.{name} = r.{name}" for name in map(_name, self._terms.edge_properties)]
        copied = f" ON CREATE SET {', '.join(copies)}" if copies else ""
        moves = {}
        for head, relation, tail in facts_around(self._data, [dropped]):
            for kind in self._types(relation):
                if head == tail:
                    old = f"(old)-[r:{kind}]->(old)"
                    # Ladybug's MERGE makes no loop if one variable is at both ends.
                    moves[old] = f"{self._match('x', kept, count=1)} MERGE (kept)-[n:{kind}]->(x)"
                    continue
                arrow = f"-[%s:{kind}]->" if head == dropped else f"<-[%s:{kind}]-"
                old = f"(old){arrow.replace('%s', 'r', 1)}(x)"
                new = f"(kept){arrow.replace('%s', 'n', 1)}(x)"
                moves[old] = f"WHERE x <> old AND x <> kept MERGE {new}"
        for old, move in moves.items():
            yield f"{nodes} MATCH {old} {move}{copied}"
        for old in moves:
            yield f"{nodes} MATCH {old} DELETE r"
        if names := self._properties(dropped):
            filled = (f"kept.{name} = coalesce(kept.{name}, old.{name})" for name in names)
            yield f"{nodes} SET {', '.join(filled)}"
        yield f"{nodes} WITH old WHERE NOT EXISTS {{ MATCH (old)--() }} DELETE old"

    def _types(self, relation: str) -> list[str]:
        return [*map(_name, self._terms.spellings.get(relation, [relation]))]

    def _properties(self, label: str) -> list[str]:
        """Return the properties that the store's own export gives a node."""
        rows = self._data.attributes
        if rows is None or not (self._terms.header_of(label) or self._terms.has_internal_ids):
            return []
        titles = rows.loc[rows["entity"] == label, "attribute"].unique()
        return [
            _name(title.partition(":")[0].removesuffix("[]"))
            for title in titles
            if as_word(title) not in (":label", "labels", "labels[]")
            and not title.upper().endswith(":IGNORE")
        ]

    def _match(self, variable: str, label: str, count: int | None = None) -> str:
        """Return the clause that finds a label's node, under the first `count` of its spellings."""
        terms = self._terms
        header = terms.header_of(label)
        if label not in self._nodes and not header:
            raise inexpressible(
                label,
                f"{self._data.name} has no such node, and the script creates none. Add the node "
                "to the data, or withdraw the verdict.",
            )
        ids = terms.ids(label)[:count]
        if terms.has_internal_ids:
            if _INTEGER.fullmatch(label):
                return f"MATCH ({variable}) WHERE id({variable}) = {label}"
            return f"MATCH ({variable}) WHERE elementId({variable}) = {_text(label)}"
        key = header.partition(":")[0] if header else _USUAL_PROPERTY
        self.has_assumed |= not header
        if not key:
            raise inexpressible(
                label,
                f"under the header {header}, Neo4j does not store a node's id. Use `kbfactor "
                "apply`, or import the nodes under a header such as id:ID.",
            )
        field = f"{variable}.{_name(key)}"
        id_type = header_option(header, "id-type").lower()
        tests = []
        for text in ids:
            is_integer = bool(_INTEGER.fullmatch(text))
            self.has_untyped_numbers |= is_integer and not id_type
            value = text if is_integer and id_type in _INTEGER_TYPES else _text(text)
            tests.append(f"{field} = {value}")
        return f"MATCH ({variable}{self._node_label(label)}) WHERE {' OR '.join(tests)}"

    def _node_label(self, label: str) -> str:
        """Return `:Person` or the like, if the source says so or ids alone are ambiguous."""
        terms = self._terms
        kind = ""
        if header := terms.header_of(label):
            kinds = self._data.names.kinds.get(label, "")
            kind = header_option(header, "label") or kinds.partition(";")[0]
        if not kind and terms.id_spaces.get(terms.space_of(label)) == []:
            kind = terms.space_of(label)
        return f":{_name(kind)}" if kind else ""


def _text(text: str) -> str:
    """Return a string literal that stays on one line."""

    def escape(match: re.Match[str]) -> str:
        return f"\\{match[0]}" if match[0] in "\\'" else f"\\u{ord(match[0]):04X}"

    escaped = re.sub("[\\\\'\x00-\x09\x0b\x0c\x0e-\x1f\x85\u2028\u2029]", escape, text)
    escaped = escaped.replace("\n", "\\n").replace("\r", "\\r")
    # Neo4j undoes \u before it parses, so a u after a backslash of the text is itself escaped.
    return "'" + escaped.replace("\\\\u", "\\\\\\u0075") + "'"


def _name(name: str) -> str:
    """Return a quoted name of a type, a label or a property."""
    # Neo4j reads \u0060 as a backtick even within backticks, and no other engine does.
    if re.search(r"\\[uU]|[\x00-\x1f]", name):
        raise inexpressible(
            name, "a name in Cypher cannot hold \\u or a control character. Use `kbfactor apply`."
        )
    return "`" + name.replace("`", "``") + "`"
