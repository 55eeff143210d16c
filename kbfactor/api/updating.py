"""The facts of `train --from`: the earlier run's, the new data, and what the verdicts change."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kbfactor.api.requests import TrainRequest
from kbfactor.core.errors import InputError
from kbfactor.core.text import counted
from kbfactor.curation.curator import Curator
from kbfactor.curation.decisions import sheet_decisions
from kbfactor.curation.review import Reviewer
from kbfactor.curation.write_back import note_set_aside
from kbfactor.data.dataset import Dataset
from kbfactor.data.locating import is_path, stem_of
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.verdict_sheets import is_sheet
from kbfactor.data.sources import Source, read_source
from kbfactor.data.splits.updating import (
    carry_splits,
    edited,
    require_same_relation,
    source_of,
    updated,
    with_verdicts,
)
from kbfactor.data.verdicts import Key, Verdicts, as_frame, as_keys
from kbfactor.inference.predictor import Predictor
from kbfactor.store.state import RunState
from kbfactor.store.verdicts import VerdictStore, open_store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Update:
    earlier: RunState
    request: TrainRequest
    reading: ReadOptions

    def read(
        self, source: Source | None, target: str | None
    ) -> tuple[Dataset, str | None, Verdicts]:
        """Return the facts in their splits, the target's label, and the new run's verdicts.

        The earlier run's changes are first taken back, so a withdrawn verdict leaves no trace.
        """
        is_list = isinstance(source, list | tuple) and source and all(map(is_path, source))
        parts: list[Any] = list(source) if is_list else [source]  # type: ignore[arg-type]
        flags = [is_sheet(part, self.reading) for part in parts]
        sheets = [part for part, flag in zip(parts, flags, strict=True) if flag]
        others = [part for part, flag in zip(parts, flags, strict=True) if not flag]
        if self.request.whole and not others:
            raise InputError("A sheet is never the whole graph. Leave out --whole.")

        verdicts = self._with_data((others if is_list else source) if others else None)
        if sheets:
            verdicts = self._with_sheets(verdicts, sheets)
        data = verdicts.data
        assert data
        target = data.relation_label(target)
        if not self.request.all_facts:
            data = carry_splits(data, self.earlier.data, target)
        verdicts = replace(verdicts, data=data).settled()
        note_set_aside(verdicts)
        verdicts = with_verdicts(verdicts, self.earlier.data)
        assert verdicts.data
        return verdicts.data, target, verdicts

    def _with_data(self, source: Source | None) -> Verdicts:
        """Return the run's verdicts and those beside the new data, on the graph as it is now."""
        request = self.request
        verdicts = self.earlier.verdicts
        before = source_of(verdicts)
        is_whole = True if request.whole or source is None else False if request.add else None
        source = before if source is None else source
        data = read_source(source, self.reading)
        if is_path(source) and self.reading.relation_name is None:
            require_same_relation(data, before, stem_of(Path(source)))  # type: ignore[arg-type]
        beside = open_store(source, data, None).current()
        verdicts = verdicts.settled().with_entries(beside.history)
        # A removal that the user's file has shown is over, even if that file is only added.
        rejections = (v for v in beside.settled().in_force() if not v.is_true)
        shown = (fact for v in rejections for fact in v.shown if _is_rejected(verdicts, fact))
        if gone := verdicts.stated(shown):
            before = edited(before, (), gone)
        data = updated(data, before, is_whole, as_keys(verdicts.facts(False)))
        return Verdicts(verdicts.history, data)

    def _with_sheets(self, verdicts: Verdicts, sheets: list[Any]) -> Verdicts:
        """Add the sheets' verdicts. An accepted fact with a new label joins the data instead."""
        assert verdicts.data
        known = []
        new = []
        unused = []
        for sheet in sheets:
            for decision in sheet_decisions(verdicts, sheet, self.reading, keeps_unknown=True):
                if verdicts.knows(decision.key) or verdicts.on(decision.key):
                    known.append(decision)
                elif decision.is_true and len(decision.key) == 3:
                    new.append(decision.key)
                else:
                    unused.append(decision.where)
        if unused:
            logger.warning(
                "%s can change nothing, since the graph lacks a label. The first is in %s.",
                counted(len(unused), "verdict"),
                unused[0],
            )
        if new:
            logger.warning(
                "%s accepted facts have a new label, such as %s. They join the run's data, but "
                "are no verdicts, so add them to your own file too.",
                f"{len(new):,}",
                list(new[0]),
            )
            verdicts = replace(verdicts, data=verdicts.data.with_facts(as_frame(new)).renumbered())
        store = VerdictStore(verdicts)
        Reviewer(store, estimator=Curator(Predictor(self.earlier)).estimates).decide(known)
        return store.current()


def _is_rejected(verdicts: Verdicts, fact: Key) -> bool:
    verdict = verdicts.on(fact)
    return verdict is not None and not verdict.is_true
