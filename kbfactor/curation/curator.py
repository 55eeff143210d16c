"""The three searches for rows to review, over one run."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kbfactor.core.text import log_progress
from kbfactor.curation.history import mirror_text
from kbfactor.curation.requests import AuditRequest, DiscoverRequest, DuplicatesRequest, FindRequest
from kbfactor.curation.sheets import with_sheet
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.reading.verdict_sheets import REPLACEMENT
from kbfactor.data.verdicts import Key, Verdicts, as_frame, as_keys
from kbfactor.inference.notes import NoteKind, note
from kbfactor.inference.predictor import Predictor

if TYPE_CHECKING:
    from kbfactor.curation.audit.auditor import Auditor
    from kbfactor.curation.discovery.discoverer import Discoverer
    from kbfactor.curation.matching.finder import DuplicateFinder


class Curator:
    """Finds leads, doubts and duplicates, and keeps what each search has prepared for the next.

    A search imports its own module, since each has libraries that are slow to import.
    """

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def find(self, request: FindRequest) -> pd.DataFrame:
        """Return the rows that the request asks for, best first, and write its sheet."""
        return with_sheet(self.predictor.data, request, getattr(self, request.command))

    def discover(self, request: DiscoverRequest) -> pd.DataFrame:
        """Return the likeliest missing facts, and log what their probabilities rest on."""
        from kbfactor.curation.discovery.finder import note_leads
        from kbfactor.curation.discovery.placements import note_placements

        leads = self.leads(request)
        if leads.attrs:  # the graph was searched
            note_leads(self.predictor, leads, request)
        note_placements(self.predictor, leads, request)
        return self._with_consequences(leads)

    def leads(self, request: DiscoverRequest) -> pd.DataFrame:
        """Return the rows of `discover`, without its notes."""
        from kbfactor.curation.discovery.finder import find_leads
        from kbfactor.curation.discovery.placements import with_placements

        request = self._with_labels(request)
        request = replace(request, relation=request.relation or self.predictor.run.settings.target)
        return with_placements(
            self.predictor,
            request,
            lambda least: find_leads(
                self.predictor, self.discoverer, self.duplicate_finder, request, least
            ),
        )

    def audit(self, request: AuditRequest) -> pd.DataFrame:
        """Return the most doubtful facts or, in a tiny graph, those that break its schema."""
        from kbfactor.curation.audit.auditor import TooSmallError
        from kbfactor.curation.audit.finder import find_doubts, find_violations

        request = self._with_labels(request)
        count = len(self.predictor.run.data.known())
        log_progress(request.progress, f"Judging {count:,} facts, each without itself.")
        try:
            return self._with_consequences(find_doubts(self.predictor, self.auditor, request))
        except TooSmallError:
            if (rows := find_violations(self.predictor, request)) is None:
                raise
        note(
            NoteKind.OTHER,
            "The graph is too small to show what is usual in it, so only the facts that break its "
            "schema are listed.",
        )
        return self._with_consequences(rows)

    def duplicates(self, request: DuplicatesRequest) -> pd.DataFrame:
        """Return the pairs that are likely one, and that no verdict has settled."""
        return self.duplicate_finder.rows(request, self.predictor.run.verdicts)

    def estimates(self, facts: list[Key]) -> dict[Key, dict[str, float]]:
        """Return what `discover` knows of those of the facts that it could propose."""
        data = self.predictor.data
        trained = self.predictor.trained
        triples = data.encode(as_frame(facts))
        limits = trained.entity_count, trained.relation_count, trained.entity_count
        is_trained = np.all((triples >= 0) & (triples < limits), axis=1)
        leads = triples[is_trained & ~data.contains(triples)]
        if not len(leads):
            return {}
        pool = self.discoverer.estimates(leads)
        figures = pool.drop(columns=COLUMNS).to_dict("records")
        return dict(zip(as_keys(data.decode(pool[COLUMNS].to_numpy())), figures, strict=True))

    @cached_property
    def discoverer(self) -> "Discoverer":
        from kbfactor.curation.discovery.discoverer import Discoverer

        return Discoverer(self.predictor)

    @cached_property
    def auditor(self) -> "Auditor":
        from kbfactor.curation.audit.auditor import Auditor

        return Auditor(self.predictor.run.data, self.predictor.run.settings)

    @cached_property
    def duplicate_finder(self) -> "DuplicateFinder":
        from kbfactor.curation.matching.finder import DuplicateFinder

        return DuplicateFinder(self.predictor.data)

    def _with_consequences(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows with what else a verdict decides: a fact's `mirror`.

        A doubt's replacement has a `new_mirror`. Either column is left out if no row fills it.
        """
        facts = {"mirror": rows[COLUMNS]}
        if REPLACEMENT[0] in rows:
            ends = rows[REPLACEMENT].set_axis(["head", "tail"], axis=1).dropna(how="all")
            facts["new_mirror"] = ends.combine_first(rows.loc[ends.index, COLUMNS])[COLUMNS]
        for name, some in facts.items():
            if texts := self._mirror_texts(some):
                before_reasons = len(rows.columns.difference(["evidence", "reason"]))
                rows.insert(before_reasons, name, [*map(texts.get, rows.index)])
        return rows

    def _mirror_texts(self, facts: pd.DataFrame) -> dict[Any, str | None]:
        """Return the mirrors of those facts that have any, in words, by the index of their row."""
        data = self.predictor.data
        verdicts = Verdicts(data=data)
        keys = as_keys(facts)
        mirrors = verdicts.mirrors_of([key for key in keys if key[1] not in verdicts.undirected])
        rows = zip(facts.index, keys, strict=True)
        return {row: mirror_text(mirrors[key], data.names) for row, key in rows if key in mirrors}

    def _with_labels(self, request: Any) -> Any:
        """Return the request with labels in place of the names of its relation and its entity."""
        data = self.predictor.data
        relation = data.relation_label(request.relation)
        return replace(request, relation=relation, entity=data.entity_label(request.entity))
