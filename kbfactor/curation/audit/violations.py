"""The stated facts that break the schema, and how much more doubtful that makes them."""

import numpy as np
from scipy.special import logit

from kbfactor.data.index import SIDE_COLUMNS, TripleSet
from kbfactor.data.schema import Schema, rules
from kbfactor.data.schema.rules import Rule
from kbfactor.data.schema.violations import describe

CYCLE = "cycle"
SECOND_ANSWER = "second answer"
WRONG_KIND = "wrong kind"

# The chance that a cycle or a wrong kind is an error, beside all other evidence. A second answer
# under a learned rule adds nothing, since the classifiers see how many answers a question has.
_DECLARED = 0.9
_LEARNED = 0.5


class Violations:
    """Which rule each of the schema's `triples` breaks, if any, given their (n,) doubts.

    Of a cycle only the weakest fact counts, and of a question's answers all but the likeliest.
    `names` has a word for each fact, or None, and `doubts` are raised where it has one.
    """

    def __init__(self, schema: Schema, doubts: np.ndarray) -> None:
        self._schema = schema
        self.triples = schema.triples
        self._rules: dict[int, Rule] = {}
        self.names = np.full(len(doubts), None, object)
        self.doubts = doubts.copy()
        stated = TripleSet(self.triples)
        found = rules.constraints(schema, range(len(schema.data.relations)))
        # A later rule's name replaces an earlier one's, and a cycle says the most.
        for rule in sorted(found, key=lambda rule: rule.kind in rules.WITHOUT_CYCLES):
            positions = stated.find(rules.exceptions(schema, rule))
            if not len(positions):
                continue
            is_declared = rules.is_declared(schema, rule)
            if rule.kind in rules.SIDE_OF:
                name = SECOND_ANSWER
                positions = self._second_answers(rule, positions, doubts, is_declared)
            elif rule.kind in rules.END_OF:
                name = WRONG_KIND
            else:
                name = CYCLE
                positions = np.intersect1d(positions, stated.find(self._weakest(rule)))
            if name != SECOND_ANSWER:
                chance = _DECLARED if is_declared else _LEARNED
                self.doubts[positions] = 1 - (1 - self.doubts[positions]) * (1 - chance)
            self.names[positions] = name
            self._rules |= dict.fromkeys(positions.tolist(), rule)

    def sentence(self, position: int) -> str | None:
        """Return how a fact breaks the schema, if it does."""
        if not (rule := self._rules.get(position)):
            return None
        text = describe(self._schema, rule, self.triples[position])
        return f"{text} This is its weakest fact." if self.names[position] == CYCLE else text

    def _second_answers(
        self, rule: Rule, positions: np.ndarray, doubts: np.ndarray, is_declared: bool
    ) -> np.ndarray:
        """Return the answers that are not the likeliest. Under a declaration, only one is true."""
        askers = self.triples[positions, SIDE_COLUMNS[rules.SIDE_OF[rule.kind]][0]]
        if is_declared:
            odds = np.exp(-logit(doubts[positions].clip(1e-9, 1 - 1e-9)))
            wrong = 1 - odds / np.bincount(askers, odds)[askers]
            self.doubts[positions] = np.maximum(self.doubts[positions], wrong)
        lowest = np.full(askers.max() + 1, np.inf)
        np.minimum.at(lowest, askers, doubts[positions])
        is_lowest = doubts[positions] == lowest[askers]
        is_tied = np.bincount(askers, is_lowest)[askers] > 1
        return positions[~is_lowest | is_tied]

    def _weakest(self, rule: Rule) -> np.ndarray:
        """Return the (n, 3) facts whose removal would end the cycles of the rule's relation."""
        order = self._schema.order(rule.relation)
        heads, tails = order.pairs[order.weakest].T
        return np.column_stack([heads, np.full(len(heads), rule.relation), tails])
