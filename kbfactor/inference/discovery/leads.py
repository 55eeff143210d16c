"""`discover` from start to end: check the request, search, and write the sheet."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from kbfactor.arguments import require_count
from kbfactor.data.candidates import Choice, allowed_entities
from kbfactor.data.formats.files import ReadOptions
from kbfactor.data.formats.table import TableSource
from kbfactor.inference.context import Context
from kbfactor.inference.discovery import sheet
from kbfactor.inference.discovery.discoverer import Discoverer, Say
from kbfactor.inference.questions.tables import in_order, score_columns
from kbfactor.outputs import new_file, require_free

logger = logging.getLogger(__name__)

MAX_LEADS = 100_000


class Request(NamedTuple):
    """The options of `Run.discover`. `relation` is a label, or None for all."""

    relation: str | None
    top: int
    explain: bool
    heads: Choice = None
    tails: Choice = None
    max_per_entity: int | None = None
    exclude: TableSource | Iterable[TableSource] | None = None
    exhaustive: bool = False


def find_leads(
    context: Context,
    request: Request,
    options: ReadOptions,
    out: Path | None,
    overwrite: bool,
    say: Say,
) -> pd.DataFrame:
    data, sheets = context.data, sheet.listed(request.exclude)
    require_count("top", request.top, MAX_LEADS)
    if request.max_per_entity is not None:
        require_count("max_per_entity", request.max_per_entity)
    if out:
        sheet.require_sheet_name(out)
        inputs = (*sheets, request.heads, request.tails)
        files = [Path(own) for own in inputs if isinstance(own, str | os.PathLike)]
        require_free(out, overwrite, [*data.inputs, *files])

    triples, chances = context.once(Discoverer).best(
        request.relation,
        request.top,
        say,
        allowed=allowed_entities(data, request.heads, request.tails, options.encoding),
        excluded=sheet.reviewed(sheets, data, options),
        per_entity=request.max_per_entity,
        exhaustive=request.exhaustive,
    )
    columns = score_columns(context, triples, request.explain or bool(out))
    rows = data.decode(triples).assign(**columns | {"probability": chances}, status="ok")
    facts = in_order(rows, data.names)
    if facts.empty:
        logger.warning(
            "Nothing is left to find: every fact that fits the relations' domains and these "
            "options is known or excluded.%s",
            f" {out} is not written." if out else "",
        )
    elif len(facts) < request.top:
        logger.warning("The search found only %s new facts.", f"{len(facts):,}")
    if out and len(facts):
        with new_file(out, overwrite) as staged:
            sheet.write_sheet(facts, staged)
    return facts
