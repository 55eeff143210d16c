"""Editing Turtle, TriG and N3. Only the statements that change are written afresh."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from kbfactor.core.errors import InputError
from kbfactor.data.changes.iris import ABSOLUTE
from kbfactor.data.changes.rdf_files import Addition, RdfEditor, term_text
from kbfactor.data.changes.rows import Job
from kbfactor.data.formats import rdf

# In Turtle and its kin: whatever may hold a full stop, a brace or a hash that means nothing.
_TOKEN = (
    r"<<|<=(?=\s)|<[^<>]*+>|\{\||\|\}"
    r"|(?:[\w:%-]++|\\.|(?<=[\w:%-])\.++(?=[\w:%\\-])|\.(?=\d))++"
    r'|"{3}(?:[^\\]|\\.)*?"{3}(?!")|"(?:[^"\\]++|\\.)*+"'
    r"|'{3}(?:[^\\]|\\.)*?'{3}(?!')|'(?:[^'\\]++|\\.)*+'"
)
_COMMENT = r"#[^\r\n]*+"
_TOKEN_OR_COMMENT = re.compile(f"{_TOKEN}|({_COMMENT})", re.DOTALL)
_STATEMENT = re.compile(
    rf"(?:\s++|{_COMMENT})*+(?P<text>(?i:PREFIX\s+[^\s:]*:|BASE)\s*<[^>]*>"
    rf"|(?:\s++|{_TOKEN}|{_COMMENT}|[^.{{}}])*+(?P<end>[.{{}}]|\Z))",
    re.DOTALL,
)
_MAX_NESTED = 200  # anonymous nodes in one statement; a long list would nest too deep
_MARKER = "urn:kbfactor:end-of-statement"


class TurtleEditor(RdfEditor):
    """Cuts the text after each statement.

    It is parsed once, with a marker at each cut, which tells the triples of one statement from
    those of the next.
    """

    def __init__(self, job: Job) -> None:
        from pyoxigraph import RdfFormat, parse

        super().__init__(job)
        self._file = job.lines()
        self._source = "".join(self._file.lines)
        self.named.update(re.findall(r"_:\w+", self._source))
        self._spans = list(self._cut())
        pieces = []
        done = 0
        for _, stop, lacks_dot in self._spans:
            dot = "\n." if lacks_dot else ""
            pieces += [self._source[done:stop], f"{dot} <{_MARKER}> <{_MARKER}> <{_MARKER}> . "]
            done = stop
        marked = "".join([*pieces, self._source[done:]])
        syntax = getattr(RdfFormat, rdf.ENDINGS[self.ending])
        parser = parse(marked, syntax, base_iri=rdf.BASE, lenient=True)
        unit = 0
        self._prefixes = {}  # those in force at each statement
        prefixes: dict[str, str] = {}
        wanted = self._wanted_values()
        quads = []
        is_near = False
        try:
            for quad in parser:
                if (subject := quad.subject.value) != _MARKER:
                    quads.append(quad)
                    value = getattr(quad.object, "value", None)  # a quoted triple has none
                    is_near = is_near or not wanted or subject in wanted or value in wanted
                    continue
                if not quads:  # it was a directive
                    prefixes = parser.prefixes
                elif is_near:
                    self.units[unit] = quads
                    self._prefixes[unit] = prefixes
                unit += 1
                quads = []
                is_near = False
        except SyntaxError as error:
            raise InputError(
                f"Cannot tell the statements of {job.path} apart ({error.msg[:200]}). Put a space "
                "after each statement's full stop, or use `kbfactor export --accepted`."
            ) from None
        self._last_prefixes = parser.prefixes

    def _wanted_values(self) -> set[str]:
        """Return the IRIs whose statements may change, or none if every statement must be seen.

        That is so if a change has a relative IRI, or an anonymous node, known only by its turn.
        It is also so in an ontology, where other statements may spell a fact.
        """
        changes = self.job.changes
        ends = {end for fact in (*changes.added, *changes.removed) for end in fact[::2]}
        are_absolute = all(map(ABSOLUTE.match, ends | changes.merging))
        if self.job.parsed.terms.is_ontology or not are_absolute:
            return set()
        return {iri for label in changes.heads for iri in (label, *self.job.data.terms.ids(label))}

    def _cut(self) -> Iterator[tuple[int, int, bool]]:
        """Yield the span of each statement or directive, without the comments above it.

        The flag marks the last statement in a graph of TriG, if it has no full stop.
        """
        start = None
        depth = 0  # of N3's formulas
        for match in _STATEMENT.finditer(self._source):
            start = match.start("text") if start is None else start
            end = match["end"]
            if self.ending == ".n3" and (depth or end == "{"):
                depth += (end == "{") - (end == "}")
                continue
            if end == "}" and start < match.start("end"):
                yield start, match.start("end"), True
            elif end not in ("{", "}", ""):
                yield start, match.end(), False
            start = None

    def write(self, units: dict[int, list[list[Any]]], appended: list[Addition]) -> bytes:
        pieces = []
        done = 0
        newline = self._file.newline
        for unit in sorted(units):
            start, stop, _ = self._spans[unit]
            if self.ending == ".n3" and any(term_text(quad[3]) for quad in units[unit]):
                raise InputError(
                    f"{self.job.path} has a formula in the statement that must change, at "
                    f"{self._source[start:stop][:80]!r}. Edit that one by hand."
                )
            tokens = _TOKEN_OR_COMMENT.finditer(self._source, start, stop)
            comments = [token[0] + newline for token in tokens if token[1]]
            text = "".join(comments) + _turtle(
                units[unit], self._prefixes[unit], newline, self.named
            )
            pieces += [self._source[done:start], text]
            done = stop
        self._file.lines = [*pieces, self._source[done:]]
        lines = []
        for triples, graph in appended:
            line = _turtle(triples, self._last_prefixes, newline, self.named)
            lines.append(f"{graph} {{ {line} }}" if graph else line)
        return self._file.encoded(lines)


def _turtle(quads: list[list[Any]], prefixes: dict[str, str], newline: str, named: set[str]) -> str:
    """Return the triples as statements that use these prefixes, one for each subject.

    An anonymous node is written in brackets where it is used, unless it is `named`.
    """

    def short(term: Any) -> str:
        text = term_text(term)
        for name, iri in prefixes.items():
            start = f"<{rdf.as_written(iri)}"
            if text.startswith(start) and re.fullmatch(r"\w+>", text[len(start) :], re.ASCII):
                return f"{name}:{text[len(start) : -1]}"
        return text

    subjects = defaultdict[str, list[tuple[str, str]]](list)
    for quad in quads:
        subjects[short(quad[0])].append((short(quad[1]), short(quad[2])))
    uses = Counter(value for pairs in subjects.values() for _, value in pairs)
    quoted = " ".join(value for value in uses if value.startswith("<<"))
    nested = {
        node
        for node in (*subjects, *uses)
        if node.startswith("_:") and rdf.DRAWN_ID.fullmatch(node[2:])
        if uses[node] <= 1 and node not in named and node not in quoted
    }
    if len(nested) > _MAX_NESTED:
        nested = set()

    def described(subject: str, gap: str) -> str:
        pairs = subjects.get(subject, [])
        return gap.join(
            f"{verb} [ {described(value, ' ; ')} ]" if value in nested else f"{verb} {value}"
            for verb, value in pairs
        )

    return newline.join(
        f"{'[]' if subject in nested else subject} {described(subject, f' ;{newline}    ')} ."
        for subject in subjects
        if not (subject in nested and uses[subject])
    )
