"""Writing a copy of the user's own files with the changes made."""

import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeAlias

from kbfactor.core.errors import InputError
from kbfactor.core.files import new_files, require_free
from kbfactor.data.changes.binary_files import ParquetEditor, WorkbookEditor
from kbfactor.data.changes.effects import AFFIRMED, Changes, Fact, Outcomes, Statement, effects_of
from kbfactor.data.changes.graphml import GraphmlEditor
from kbfactor.data.changes.json_files import json_editor
from kbfactor.data.changes.obo import OboEditor
from kbfactor.data.changes.owl import OwlEditor
from kbfactor.data.changes.rdf_files import DocumentEditor, LinesEditor, RdfEditor
from kbfactor.data.changes.rows import USE_EXPORT, Job, uneditable
from kbfactor.data.changes.text_files import DelimitedEditor, JsonLinesEditor, sif_editor
from kbfactor.data.changes.turtle import TurtleEditor
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.editing import inexpressible
from kbfactor.data.formats.files import (
    ARCHIVE_ENDINGS,
    TEXT_ENDINGS,
    archive_around,
    ending_of,
    is_archive,
    is_pipe,
    name_parts,
    on_disk,
    read_bytes,
    the_file,
    write_bytes,
)
from kbfactor.data.formats.table import listed
from kbfactor.data.locating import Parts, locate
from kbfactor.data.options import ReadOptions

logger = logging.getLogger(__name__)

Files: TypeAlias = Path | list[Path]  # one file or folder, or several files


class Editor(Protocol):
    """Edits one file. `TableEditor` and `RdfEditor` say more."""

    job: Job
    nodes: set[str]  # that the file lists apart from its facts

    def statements(self) -> list[Statement]: ...

    def takes(self, fact: Fact) -> bool: ...

    def edited(self, outcomes: Outcomes, appended: Sequence[Fact]) -> bytes: ...


# By the format's ending. None marks one that is read and not edited. Any other is delimited text.
EDITORS: dict[str, Callable[[Job], Editor] | None] = {
    ".jsonl": JsonLinesEditor,
    ".xlsx": WorkbookEditor,
    ".parquet": ParquetEditor,
    ".graphml": GraphmlEditor,
    ".nt": LinesEditor,
    ".nq": LinesEditor,
    ".ttl": TurtleEditor,
    ".trig": TurtleEditor,
    ".n3": TurtleEditor,
    ".rdf": DocumentEditor,
    ".jsonld": DocumentEditor,
    ".obo": OboEditor,
    ".json": json_editor,
    ".gexf": None,
    ".srx": None,
    ".sif": sif_editor,
    ".del": None,
}


def require_applicable(source: Files, out: Path, overwrite: bool) -> None:
    """Refuse a source that cannot be edited, or an output that cannot be written."""
    parts = _located(source)
    files = [the_file(Path(str(part))) for _, part in parts.parts]
    for path in files:
        if is_pipe(path):
            raise InputError(f"{path} can be read only once. Save it as a file first.")
        if not EDITORS.get(ending_of(path), DelimitedEditor):
            raise uneditable(f"the format of {path}")
    inputs = [on_disk(path) for path in (*parts.paths, *files)]
    if parts.beside:
        _require_folder(parts, out, overwrite)
    else:
        require_free(out, overwrite, inputs)
        if out.exists() and any(map(out.samefile, inputs)):
            raise InputError(f"{out} is an input of this command. Choose another name.")
        _require_same_format(files[0], out)


def apply_changes(
    source: Files, options: ReadOptions, data: Dataset, changes: Changes, out: Path, overwrite: bool
) -> dict[str, int]:
    """Write the source with the changes made, and return how many of each kind were made.

    `data` is the source as `read_source(..., keep_rows=True)` returns it. If the source is a folder
    or several files, `out` is a folder, which gets them all.
    """
    require_applicable(source, out, overwrite)
    parts = _located(source)
    assert data.parsed_files
    editors = []
    for parsed in data.parsed_files if changes else ():
        assert parsed.path  # the source is no Python object
        usual = DelimitedEditor if parsed.layout else LinesEditor
        job = Job(parsed.path, parsed, options, data, changes)
        editor = (EDITORS.get(ending_of(parsed.path)) or usual)(job)
        if isinstance(editor, RdfEditor) and parsed.terms.is_ontology:
            editor = OwlEditor(editor)
        editors.append(editor)
    contents, counts = _edited(editors, changes)

    if parts.beside:
        targets = {path: path.name for path in parts.beside}
    else:
        targets = {the_file(parts.paths[0]): out.name}
    folder = out if parts.beside else out.parent
    with new_files(folder, list(targets.values()), overwrite) as staging:
        for path, name in targets.items():
            if path not in contents and parts.beside:
                shutil.copyfile(path, staging / name)
            else:
                write_bytes(
                    staging / name, contents[path] if path in contents else read_bytes(path)
                )
    if counts["merged"] and any(map(listed, (options.nodes, options.names, options.attributes))):
        logger.warning("The tables of nodes are not edited, so they still list merged entities.")
    return counts


def _edited(editors: list[Editor], changes: Changes) -> tuple[dict[Path, bytes], dict[str, int]]:
    """Return the content of each file that changes, and the counts of what was done."""
    statements = [
        statement._replace(editor=editor) for editor in editors for statement in editor.statements()
    ]
    effects = effects_of(changes, statements, [node for each in editors for node in each.nodes])
    homeless = list(effects.appended)
    outcomes = defaultdict[Editor, Outcomes](dict)
    for statement, fact in effects.outcomes.items():
        if fact and statement.kind == AFFIRMED and not statement.editor.takes(fact):
            homeless.append(fact)  # it is in a file of negatives alone
            fact = None
        _require_same_spaces(statement.editor.job.data, statement.fact, fact)
        outcomes[statement.editor][statement] = fact
    appended = defaultdict[Editor, list[Fact]](list)
    for fact in homeless:
        appended[_home(editors, fact)].append(fact)
    contents: dict[Path, bytes] = {}
    for editor in editors:
        if editor in outcomes or editor in appended or editor.nodes & changes.merges.keys():
            if isinstance(editor, WorkbookEditor):
                editor.content = contents.get(editor.job.path)
            contents[editor.job.path] = editor.edited(outcomes[editor], appended[editor])
    return contents, effects.counts


def _require_same_spaces(data: Dataset, old: Fact, new: Fact | None) -> None:
    for before, after in zip(old[::2], (new or old)[::2], strict=True):
        if data.terms.space_of(before) != data.terms.space_of(after):
            raise inexpressible(
                (before, after), "these are in different id spaces. Withdraw their merge."
            )


def _home(editors: list[Editor], fact: Fact) -> Editor:
    """Return the editor of the file that gets a new fact.

    That is the first which can state it, unless only a later one has its relation. The training
    split comes first.
    """
    able = [editor for editor in editors if editor.takes(fact)]
    if not able:
        name = editors[0].job.data.name
        cause = f"{name} has no columns for this relation or these id spaces. {USE_EXPORT}"
        raise inexpressible(fact, cause)
    if len(able) == 1 or able[0].job.data.plan is None:  # it has its own splits
        return able[0]
    relations = (each.job.parsed.triples["relation"].to_numpy() for each in able)
    return next((each for each, x in zip(able, relations, strict=True) if fact[1] in x), able[0])


def _located(source: Files) -> Parts:
    """Return the source's parts. Several files count as a folder, whose files are `beside`."""
    parts = locate(source, accept_terms=False)
    if not isinstance(parts, Parts):
        raise uneditable(f"the format of {source}")
    return replace(parts, beside=parts.paths) if len(parts.paths) > 1 else parts


def _require_folder(parts: Parts, out: Path, overwrite: bool) -> None:
    source = parts.paths[0]
    for path in parts.paths:
        if is_archive(path) or archive_around(path):
            raise InputError(
                f"{path} holds its facts in an archive. Unpack it, and give the folder."
            )
    for name, count in Counter(path.name for path in parts.beside).items():
        if count > 1:
            raise InputError(
                f"Several files are named {name}, and {out} can hold one. Rename them."
            )
    if out.resolve() == source.resolve():
        raise InputError(f"{out} is the input of this command. Choose another folder.")
    if out.is_file() or (not out.exists() and name_parts(out)[1] in (*TEXT_ENDINGS, *EDITORS)):
        what = (
            f"{parts.name} are several files" if len(parts.paths) > 1 else f"{source} is a folder"
        )
        raise InputError(f"{what}, so --out must name a folder, and not {out}.")
    for path in parts.beside:
        require_free(out / path.name, overwrite, [path])


def _require_same_format(source: Path, out: Path) -> None:
    """Refuse a name under which the copy would not be read as the source is."""
    ending = name_parts(source)[1]
    new_ending = name_parts(out)[1]
    is_plain = {ending, new_ending}.isdisjoint([*EDITORS, ".csv", ".tsv"])
    if out.name.lower().endswith(ARCHIVE_ENDINGS) or not (ending == new_ending or is_plain):
        raise InputError(
            f"`apply` keeps the format of {source}, so the name {out} must end as that does. For "
            "another format, use `kbfactor export --accepted`."
        )
