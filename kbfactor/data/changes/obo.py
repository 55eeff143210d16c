"""Editing OBO, so that each untouched line stays byte for byte."""

import re
from collections import defaultdict
from collections.abc import Sequence

from kbfactor.data.changes.effects import (
    AFFIRMED,
    NEGATED,
    STATED,
    Fact,
    Outcomes,
    Statement,
    description_of,
)
from kbfactor.data.changes.rows import Job
from kbfactor.data.formats import obo
from kbfactor.data.formats.editing import ending_of_line, inexpressible
from kbfactor.data.formats.obo import Clause
from kbfactor.data.formats.statements import DEFINITION, INSTANCE_OF, IS_A, NAME, NAMESPACE, SYNONYM

# The order of a stanza's lines in the standard, which the ontology tools keep.
_ORDER = (
    *("id", "is_anonymous", "name", "namespace", "alt_id", "def", "comment", "subset", "synonym"),
    *("xref", "builtin", "instance_of", "is_a", "intersection_of", "union_of", "equivalent_to"),
    *("disjoint_from", "relationship"),
)
# A merge gives these lines to the term that stays only if it has none with that tag.
_SINGLE = ("name", "namespace", "def", "comment", "intersection_of", "union_of")
_NOT_MOVED = ("created_by", "creation_date", "is_obsolete", "replaced_by", "consider")
_REFERRING = (
    *obo.EDGE_WORDS,
    *("intersection_of", "union_of", "equivalent_to", "disjoint_from", "replaced_by", "consider"),
    *("domain", "range", "property_value"),
)


class OboEditor:
    """A statement's key is its line. A new line goes where the standard's order puts it."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._file = job.lines()
        self._stanzas = list(obo.stanzas(self._file.lines, job.parsed.name, lambda _: None))[1:]
        self._clauses = defaultdict[str, list[Clause]](list)  # a term may have several stanzas
        for stanza in self._stanzas:
            if stanza.kind != obo.TYPEDEF:
                self._clauses[stanza.word("id")] += stanza.clauses
        self.nodes = set(self._clauses)
        self._new = defaultdict[str, list[str]](list)  # the lines that each term gains

    def statements(self) -> list[Statement]:
        """Return the lines of facts and negatives that the changes may concern."""
        annotating = obo.annotations(x for x in self._stanzas if x.kind == obo.TYPEDEF)
        found = []
        for stanza in self._stanzas:
            head = stanza.word("id")
            for clause, relation, tail, holds in stanza.edges():
                fact = head, relation, tail
                if self.job.changes.may_change(fact) and relation not in annotating:
                    found.append(Statement(clause, fact, STATED if holds else NEGATED))
        return found

    def takes(self, fact: Fact) -> bool:
        """Return whether the head's stanza is in this file, or may be added to it."""
        files = self.job.data.parsed_files
        is_elsewhere = any(fact[0] in each.names for each in files if each.path != self.job.path)
        return fact[0] in self.nodes or not is_elsewhere

    def edited(self, outcomes: Outcomes, appended: Sequence[Fact]) -> bytes:
        """Return the file with some lines deleted, rewritten or added."""
        lines = self._file.lines
        appended = list(appended)
        for statement, fact in outcomes.items():
            if fact is None or statement.kind == AFFIRMED:
                lines[statement.key.line - 1] = ""
                appended += [fact] if fact else []
        if self.job.changes.merges:
            self._merge()
        for head, relation, tail in appended:
            self._new[head].append(self._edge_line(relation, tail))
            if tail not in self.job.data.entities and description_of(self.job.data, tail):
                self._new.setdefault(tail, [])
        for label, texts in self._new.items():
            if label in self._clauses:
                for text in sorted(texts, key=_rank):
                    self._insert(self._line_before(label, text), [text])
            else:
                self._add_stanza(label, texts)
        return self._file.encoded()

    def _merge(self) -> None:
        """Point all references at the terms that stay, and move the others' lines to those.

        As is usual in OBO, the id that goes becomes an `alt_id`, and its name a synonym.
        """
        lines = self._file.lines
        merges = self.job.changes.merges
        for stanza in self._stanzas:
            label = stanza.word("id")
            for clause in stanza.clauses:
                words = clause.words() if clause.tag in _REFERRING else []
                if words and words[-1] in merges and (old := lines[clause.line - 1]):
                    is_loop = merges[words[-1]] == merges.get(label, label) and words[-1] != label
                    new = self._repointed(clause, merges[words[-1]]) + ending_of_line(old)
                    lines[clause.line - 1] = "" if is_loop else new
        for stanza, following in zip(self._stanzas, [*self._stanzas[1:], None], strict=True):
            if stanza.kind == obo.TYPEDEF or (kept := merges.get(stanza.word("id"))) is None:
                continue
            present = [lines[x.line - 1].strip() for x in self._clauses.get(kept, ())]
            present += self._new[kept]
            tags = set(map(_tag, present))
            for clause in stanza.clauses:
                text = lines[clause.line - 1].strip()
                if clause.tag == "id":
                    text = f"alt_id: {clause.value}"
                elif clause.tag == "name" and "name" in tags:
                    is_same = clause.text() == self.job.data.names.entities.get(kept)
                    text = "" if is_same else f"synonym: {_quoted(clause.text())} EXACT []"
                elif clause.tag in _NOT_MOVED or (clause.tag in _SINGLE and clause.tag in tags):
                    text = ""
                if text and text not in present:
                    self._new[kept].append(text)
            stop = following.line - 1 if following else len(lines)
            lines[stanza.line - 1 : stop] = [""] * (stop - stanza.line + 1)

    def _repointed(self, clause: Clause, tail: str) -> str:
        *relation, _ = clause.words()
        qualifiers = re.match(r"[^!{]*(\{.*\})", clause.value)
        words = [*map(_id, [*relation, tail]), *([qualifiers[1]] if qualifiers else [])]
        return f"{clause.tag}: {' '.join(words)}{self._comment(tail)}"

    def _edge_line(self, relation: str, tail: str) -> str:
        start = f"{relation}:" if relation in (IS_A, INSTANCE_OF) else "relationship:"
        ids = [tail] if relation in (IS_A, INSTANCE_OF) else [relation, tail]
        return " ".join([start, *map(_id, ids)]) + self._comment(tail)

    def _comment(self, label: str) -> str:
        name = self.job.data.names.entities.get(label)
        return f" ! {' '.join(name.split())}" if name else ""

    def _line_before(self, label: str, text: str) -> int:
        """Return the number of the term's last line that should stand before this new one."""
        clauses = self._clauses[label]
        before = [
            x for x in clauses if x.tag in _ORDER and _rank(f"{x.tag}: {x.value}") <= _rank(text)
        ]
        return (before if _tag(text) in _ORDER else clauses)[-1].line

    def _insert(self, number: int, texts: list[str]) -> None:
        """Add lines below the line of this number, without changing any line's number."""
        newline = self._file.newline
        old = self._file.lines[number - 1]
        start = old + newline if old and not ending_of_line(old) else old
        self._file.lines[number - 1] = start + "".join(text + newline for text in texts)

    def _add_stanza(self, label: str, texts: list[str]) -> None:
        about = description_of(self.job.data, label)
        described = [
            *(f"name: {_escaped(text, '!{')}" for text in about.get(NAME, ())),
            *(f"namespace: {_id(text)}" for text in about.get(NAMESPACE, ())[:1]),
            *(f"def: {_quoted(text)} []" for text in about.get(DEFINITION, ())[:1]),
            *(f"synonym: {_quoted(text)} RELATED []" for text in about.get(SYNONYM, ())),
        ]
        given = set(map(_tag, texts))
        lines = [f"id: {_id(label)}", *(x for x in described if _tag(x) not in given), *texts]
        kind = "Instance" if INSTANCE_OF in given else "Term"
        terms = [stanza for stanza in self._stanzas if stanza.kind != obo.TYPEDEF]
        following = next((x for x in self._stanzas if x.line > terms[-1].line), None)
        stanza = [f"[{kind}]", *sorted(lines, key=_rank)]
        if following:
            self._insert(following.line - 1, [*stanza, ""])
        else:
            self._file.lines.append("")
            last = max(n for n, line in enumerate(self._file.lines, 1) if line)
            gap = [""] if self._file.lines[last - 1].strip() else []
            self._insert(last, [*gap, *stanza])


def _tag(line: str) -> str:
    return line.partition(":")[0]


def _rank(line: str) -> tuple[int, str]:
    tag = _tag(line)
    return (_ORDER.index(tag) if tag in _ORDER else len(_ORDER)), line


def _id(label: str) -> str:
    if not re.fullmatch(r'[^\s!{}"\\]+', label):
        raise inexpressible(
            label, "an id in OBO has no spaces, braces or quotes. Give it one such as EX:0000001."
        )
    return label


def _escaped(text: str, marks: str) -> str:
    return re.sub(f"[\\\\{marks}]", r"\\\g<0>", " ".join(text.split()))


def _quoted(text: str) -> str:
    return '"' + _escaped(text, '"') + '"'
