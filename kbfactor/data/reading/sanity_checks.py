"""Signs, in the labels themselves, that a file was not read as it was meant."""

import logging
import re
import unicodedata

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import counted
from kbfactor.data.formats import graph_tools
from kbfactor.data.formats.delimited import OPENING_LINES
from kbfactor.data.formats.signatures import signature_of
from kbfactor.data.formats.table import Table
from kbfactor.data.reading import column_names, values
from kbfactor.data.reading.edge_layout import suggestion
from kbfactor.data.reading.header import ABSENT, Layout, columns_option, note_title

logger = logging.getLogger(__name__)

_MIN_ROWS = 10  # fewer show no pattern
_SAMPLE = 50_000
_MAX_SPELLINGS = 200_000  # comparing more labels would slow the reading of a large graph
_COLUMN_NAME = re.compile(r"#?[^\W\d][\w .()-]{0,39}")


class NodeTableError(InputError):
    """The file lists nodes. In a folder of edge lists it is passed over."""


def require_edges(table: Table) -> None:
    """Refuse a table whose header is that of a table of nodes."""
    if column_names.is_node_header(table.first):
        raise NodeTableError(
            f"{table.name} begins {str(table.first)[:200]}, like a table of nodes. Give such a "
            "table with --names, beside a file of edges. If it does hold edges, pass --columns. "
            "`duplicates` and `match` read it as it is, with --records."
        )


def check_header(table: Table, layout: Layout) -> None:
    """Refuse columns that their names picked, if the values speak against that choice."""
    if not layout.header or column_names.settled(layout.header):
        return
    head, relation, tail = layout.positions
    columns = [table.sample(layout.start, position) for position in range(len(layout.header))]
    if relation != ABSENT and 2 * columns[relation].count("") > len(columns[relation]) > 1:
        raise InputError(
            f"{table.name}: the column {layout.title(relation)!r} is empty in most rows. Fill it "
            f"in, or read the file as one relation with {columns_option(layout, [head, tail])}."
        )
    sources = {*columns[head]}
    tails = {*columns[tail]}
    if column_names.as_word(layout.title(head)) != "source" or sources & tails:
        return
    for position, (name, cells) in enumerate(zip(layout.header, columns, strict=True)):
        is_of_an_end = column_names.as_word(name).startswith(("source", "target"))
        if (
            position in layout.positions
            or is_of_an_end
            or not column_names.may_name_relations(name, cells)
        ):
            continue
        is_first = position < tail < head and len(sources) < len({*cells}) < len(cells)
        if column_names.may_name_heads(name) or is_first or values.likeness({*cells}, tails) > 0.1:
            middle = [] if relation == ABSENT else [relation]
            partners = (
                p
                for p in range(len(columns))
                if column_names.has_pair(layout.header, [position], [p])
            )
            other = columns_option(layout, [position, *middle, next(partners, tail)])
            raise InputError(
                f"{table.name}: the column {layout.title(head)!r} may only say where each fact "
                f"came from. If {name!r} is the head, pass {other}; if not, pass "
                f"{columns_option(layout, [head, *middle, tail])}."
            )


def check_titles(triples: pd.DataFrame, table: Table, layout: Layout) -> None:
    """Say what was skipped above the rows, and refuse to skip a fact."""
    titles = table.opening[: max(0, layout.start - 1)]
    for number, cells in titles:
        is_full = sum(map(bool, cells)) >= 3 - layout.positions.count(ABSENT)
        if is_full and triples.isin(cells).any(axis=None):
            raise InputError(
                f"{table.place(number)} seems to be a fact, but a header stands below it. Move "
                "the header to the top, or remove it."
            )
    note_title(table, layout)
    if comments := table.dialect.comments:
        logger.warning("%s: skipped the comments down to this line.", table.place(comments[-1][0]))


def check_first_row(
    triples: pd.DataFrame, table: Table, layout: Layout, columns_given: bool
) -> None:
    """Refuse a first row that may be a header, or warn of it if the user gave the columns.

    A header in unknown words shares no label with the rows below it, which repeat theirs.
    """
    if layout.header or len(triples) <= _MIN_ROWS or triples.index[0] != table.opening[0][0]:
        return
    where = table.place(triples.index[0])
    cells = table.first
    if cells in (["0", "1", "2"], ["0", "1"]) and table.dialect.separator == ",":
        logger.warning("%s is read as a fact. If pandas wrote it as a header, delete it.", where)
    is_pairs = layout.positions[1] == ABSENT
    labels = triples[["head", "tail"]] if is_pairs else triples
    first = labels.iloc[0].tolist()
    rest = labels.iloc[1:]
    if not all(map(_COLUMN_NAME.fullmatch, first)):
        return
    if not is_pairs and first[1] in rest["relation"].to_numpy():
        return
    if rest.isin(first).any(axis=None):
        return
    if is_pairs:
        repeats = pd.Series(rest.to_numpy().ravel()).duplicated(keep=False).to_numpy()
        is_unlike = not all(map(_COLUMN_NAME.fullmatch, rest.iloc[0]))
        stands_out = is_unlike or repeats.reshape(-1, 2).any(axis=1).mean() >= 0.9
    else:
        stands_out = rest["relation"].duplicated(keep=False).mean() >= 0.9
    problem = f"{where} may be a header: no other row has any of {first}."
    if stands_out and columns_given:
        logger.warning("%s It is read as a fact; names in --columns would skip it.", problem)
    elif stands_out:
        raise InputError(
            f"{problem} If it is, pass {suggestion(table, Layout([], cells, 1))}; if it is a fact, "
            f"pass --columns {'1,2' if is_pairs else '1,2,3'}."
        )


def check_columns(triples: pd.DataFrame, table: Table, layout: Layout) -> None:
    """Refuse weights in three columns that were taken in their order, and a doubtful order."""
    first = layout.positions[0]
    if triples.empty or layout.positions != [first, first + 1, first + 2]:
        return
    is_named = first + 1 in column_names.relation_columns(layout.header)
    if not is_named and (problem := _misfit(triples, first + 1)):
        raise InputError(
            f"{table.name}: {problem} If these are facts as they stand, give them the header "
            "head, relation, tail."
        )
    if len(triples) >= _MIN_ROWS and not (is_named and first):
        _check_order(triples, table.name, first + 1, is_named)


def is_by_position(layout: Layout) -> bool:
    """Return whether the three columns were taken in their order, for want of telling names."""
    first = layout.positions[0]
    is_named = any(column_names.candidates(layout.header))
    return layout.positions == [first, first + 1, first + 2] and not is_named


def evident_order(triples: pd.DataFrame) -> list[str] | None:
    """Return the roles of three columns, if the labels leave no doubt that they are another order.

    That is so if the second column shares many labels with one end, and the other end has few
    labels, which are its alone.
    """
    if len(triples) < _MIN_ROWS or _misfit(triples, 1):
        return None
    heads, second, third = _labels(triples)
    for relations, ends, roles in _other_orders(heads, third):
        is_apart = _share(relations, ends | second) <= 0.05 and not values.are_numbers(relations)
        is_linked = max(_share(second, ends), _share(ends, second)) > 0.3
        if is_apart and is_linked and len(relations) < min(len(ends), len(second)):
            return roles
    return None


def check_spellings(name: str, what: str, labels: pd.Index) -> None:
    """Warn of labels that differ only as a slip of typing would, since they are kept apart."""
    seen = dict[str, str]()
    alike = []
    for label in labels.tolist() if len(labels) <= _MAX_SPELLINGS else ():
        key = unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".")
        if (first := seen.setdefault(key, label)) != label:
            alike.append((first[:80], label[:80]))
    if alike:
        more = f", and so with {counted(len(alike) - 1, 'more pair')}" if len(alike) > 1 else ""
        logger.warning(
            "%s: the %s %r and %r are kept apart, though they differ only in letter case or the "
            "like%s. If they are one, spell them alike.",
            name,
            what,
            *alike[0],
            more,
        )


def needs_header(triples: pd.DataFrame) -> bool:
    """Return whether these triples would be misread without one. Other libraries expect none."""
    opening = triples[:OPENING_LINES].to_numpy().tolist()
    first = opening[0]
    head, relation, tail = first
    is_worded = any(sum(map(column_names.may_head_a_column, row)) >= 2 for row in opening)
    is_worded = is_worded or column_names.is_numbered(first) or column_names.is_node_header(first)
    is_alone = (triples["relation"] == relation).sum() == 1
    is_alone = is_alone and not triples[1:][["head", "tail"]].isin([head, tail]).any(axis=None)
    is_marked = head.startswith(("#", "%", "?", "!")) or re.search("[\r\n]", "".join(first))
    is_marked = is_marked or signature_of("\t".join(first).encode(errors="replace"))
    is_marked = is_marked or any(map(graph_tools.has_cypher_values, opening))
    # Beside heads in RDF's brackets, any other kind of tail would be a literal.
    is_mixed = head.startswith(("<", "_:")) and not all(
        label.startswith(("<", "_:")) for label in set(triples["tail"])
    )
    is_odd = _misfit(triples, 1) or (len(triples) >= _MIN_ROWS and _is_doubtful(triples))
    return bool(is_worded or is_alone or is_marked or is_mixed or is_odd or evident_order(triples))


def _misfit(triples: pd.DataFrame, one: int) -> str | None:
    """Return why three columns, from the number `one` on, seem not to be triples, with a remedy."""
    heads, second, third = _labels(triples)
    pairs = "For a list of edges of one relation, pass --columns"
    if len(triples) > 1 and all(tail.endswith(" .") for tail in third):
        return "every row ends in a dot, which would become part of its tail. Remove the dots."
    is_opened = all(head.startswith(("(", "[")) for head in heads)
    if is_opened and all(tail.rstrip(",.").endswith((")", "]")) for tail in third):
        return "every row is in brackets, which would become part of its labels. Remove them."
    if values.are_measures(second):
        return f"column {one + 1} holds numbers or dates, not relations. {pairs} {one},{one + 2}."
    is_count = values.are_whole(third) and not (values.are_whole(heads) or values.are_whole(second))
    is_many = len(triples) >= _MIN_ROWS and len(second) >= min(5 * len(third), len(triples) / 2)
    if (values.are_measures(third) or is_count) and (_share(second, heads) > 0.3 or is_many):
        return (
            f"column {one + 1} looks like entities, and column {one + 2} like weights or dates. "
            f"{pairs} {one},{one + 1}. If a column is the relation, name it second in --columns."
        )
    return None


def _other_orders(heads: set[str], third: set[str]) -> list[tuple[set[str], set[str], list[str]]]:
    """Return the relations, the entities and the roles under each order that tools also use."""
    return [
        (third, heads, ["head", "tail", "relation"]),
        (heads, third, ["relation", "head", "tail"]),
    ]


def _check_order(triples: pd.DataFrame, name: str, one: int, is_named: bool) -> None:
    """Refuse columns whose relations seem to be the first or the third, unless they are named.

    Relations are fewer than entities, and are not also heads or tails.
    """
    heads, second, third = _labels(triples)
    are_ids = values.are_whole(heads | second | third)  # then a relation's id is an entity's too
    for relations, ends, words in _other_orders(heads, third):
        is_few = len(second) >= 5 * len(relations)
        if are_ids:
            likeness = values.likeness(relations, ends)
            is_likely = values.likeness(second, ends) > likeness or (is_few and likeness < 0.5)
            is_likely = is_likely and 1.5 * len(relations) <= len(second)
        else:
            is_likely = _share(relations, ends) <= 0.05 and (_share(second, ends) > 0.3 or is_few)
        if is_likely:
            numbers = [str(one + words.index(role)) for role in column_names.COLUMNS]
            weights = ""
            if are_ids and ends is heads:
                weights = f" If the third is a weight, pass --columns {one},{one + 1}."
            problem = (
                f"{name}: the columns look to be in {', '.join(words)} order, as the second has "
                f"{len(second):,} labels and the {'third' if ends is heads else 'first'} "
                f"{len(relations):,}. If they are, pass --columns "
                f"{','.join(words if one == 1 else numbers)}.{weights}"
            )
            if not is_named:
                raise InputError(
                    f"{problem} If they are head, relation and tail, pass --columns "
                    f"{one},{one + 1},{one + 2}."
                )
            logger.warning("%s", problem)
            return


def _is_doubtful(triples: pd.DataFrame) -> bool:
    try:
        _check_order(triples, "", 1, is_named=False)
    except InputError:
        return True
    return False


def _labels(triples: pd.DataFrame) -> list[set[str]]:
    return [set(column) for _, column in triples[:: 1 + len(triples) // _SAMPLE].items()]


def _share(labels: set[str], among: set[str]) -> float:
    return len(labels & among) / len(labels)
