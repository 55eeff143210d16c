"""What is known of a graph as a whole: what was read, its schema, and its hierarchies."""

from collections import Counter
from functools import cache, cached_property
from typing import Any

import numpy as np

from kbfactor.api.run import Run
from kbfactor.api.schema import schema
from kbfactor.core.files import records
from kbfactor.data.dataset import SPLITS
from kbfactor.data.index import Groups
from kbfactor.inference.reasons.wording import entity_name
from kbfactor.server.catalogue import Catalogue


class Overview:
    """Describes a run's graph, in rows that are ready for JSON."""

    def __init__(self, run: Run, catalogue: Catalogue) -> None:
        self._run = run
        self._data = run.data
        self._catalogue = catalogue
        self._children = cache(self._find_children)

    @cached_property
    def read(self) -> dict[str, Any]:
        """What the data holds, and the rows of its files that gave no fact."""
        data = self._data
        attributes = [] if data.attributes is None else data.attributes["attribute"].unique()
        return {
            "files": [path.name for path in data.inputs],
            "triples": {split: len(data.ids[split]) for split in SPLITS},
            "repeated_rows": sum(data.duplicates.values()),
            "set_aside": {cause: count for cause, count in data.set_aside.items() if count},
            "named_entities": int(data.entities.isin(data.names.entities.keys()).sum()),
            "new_terms": len(self._catalogue.new_terms),
            "kinds": Counter(data.names.kinds.values()).most_common(),
            "attributes": [*attributes],
        }

    @cached_property
    def rules(self) -> list[dict[str, Any]]:
        """The rows of `schema`, without the lists of exceptions."""
        return records(schema(self._run).drop(columns="exception_facts"))

    def hierarchies(
        self, text: str, relation: str | None, start: int, top: int
    ) -> list[dict[str, Any]]:
        """Return an entity's position in each hierarchy, the largest first, or in a `relation`."""
        data = self._data
        entity = self._catalogue.id_of(text)
        wanted = data.relation_label(relation)
        found = []
        known = data.schema
        for hierarchy in sorted(known.acyclic & known.transitive, key=self._size, reverse=True):
            label = data.relations[hierarchy]
            if wanted in (None, label) and entity in known.order(hierarchy).terms:
                children = _values(self._children(hierarchy), entity)
                children.sort(key=lambda child: entity_name(data, child).casefold())
                below = [self._node(hierarchy, child) for child in children[start : start + top]]
                line = self._line(hierarchy, entity)
                found.append({"relation": label, "line": line, "below": below})
        return found

    def _line(self, hierarchy: int, entity: int) -> list[dict[str, Any]]:
        """Return one path from a root down to the entity. Each node lists its `other_parents`.

        At each step it takes the parent with the fewest children, as the most specific one.
        """
        parents_of = self._data.schema.order(hierarchy).parents
        line = []
        visited = set()  # the data may break the schema with a cycle
        ahead = [entity]
        while ahead:
            node = ahead[0]
            visited.add(node)
            parents = _values(parents_of, node)
            parents.sort(key=lambda parent: self._child_count(hierarchy, parent))
            ahead = [parent for parent in parents if parent not in visited][:1]
            others = [self._catalogue.about(parent) for parent in parents if parent not in ahead]
            line.append(self._node(hierarchy, node) | {"other_parents": others})
        return line[::-1]

    def _size(self, hierarchy: int) -> int:
        return len(self._data.schema.order(hierarchy).pairs)

    def _node(self, hierarchy: int, entity: int) -> dict[str, Any]:
        return self._catalogue.about(entity) | {"children": self._child_count(hierarchy, entity)}

    def _child_count(self, hierarchy: int, entity: int) -> int:
        starts, stops = self._children(hierarchy).spans(np.array([entity]))
        return int(stops[0] - starts[0])

    def _find_children(self, hierarchy: int) -> Groups:
        order = self._data.schema.order(hierarchy)
        lower, upper = order.upward(order.pairs).T
        return Groups(upper, lower)


def _values(groups: Groups, key: int) -> list[int]:
    return groups.entries(np.array([key]))[1].tolist()
