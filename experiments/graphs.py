"""Generated graphs with skewed degrees, and structure that a model can learn."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

_GROUP = 50  # entities
_NOISE = 0.1


class Shape(NamedTuple):
    facts: int
    entities: int
    relations: int


def generate(shape: Shape, seed: int = 0) -> np.ndarray:
    """Return the facts as ids, (facts, 3).

    Each relation leads from a head's group to another, and within it to popular tails.
    One fact in ten has any tail. Entities and relations are drawn by power laws.
    """
    random, groups = np.random.default_rng(seed), shape.entities // _GROUP
    shifts, keys = random.integers(groups, size=shape.relations), np.empty(0, np.int64)

    def skewed(count: int, size: int, power: float) -> np.ndarray:
        return (count * random.random(size) ** power).astype(np.int64)

    while len(keys) < shape.facts:
        size = shape.facts // 4
        heads = skewed(shape.entities, size, 2)
        if not len(keys):
            heads[: shape.entities] = np.arange(shape.entities)[:size]
        # A group has a few relations of its own, as a kind of entity does.
        relations = (skewed(shape.relations, size, 6) + heads % groups % 7) % shape.relations
        tails = (heads + shifts[relations]) % groups + groups * skewed(_GROUP, size, 2.5)
        tails = np.where(random.random(size) < _NOISE, skewed(shape.entities, size, 4), tails)
        keys = np.sort(
            np.append(keys, (heads * shape.relations + relations) * shape.entities + tails)
        )
        keys = keys[np.diff(keys, prepend=-1) > 0]
    sizes = shape.entities, shape.relations, shape.entities
    return np.column_stack(np.unravel_index(random.permutation(keys)[: shape.facts], sizes))


def write_graph(shape: Shape, path: Path) -> Path:
    if not path.exists():
        columns = dict(zip(("head", "relation", "tail"), generate(shape).T, strict=True))
        options = csv.WriteOptions(include_header=False, delimiter="\t")
        csv.write_csv(pa.table(columns), partial := path.with_suffix(".partial"), options)
        partial.replace(path)
    return path


def company(people: int, seed: int) -> list[tuple[str, str, str]]:
    """Return every true fact of a generated company, whose rules have some exceptions."""
    random = np.random.default_rng(seed)
    teams = max(4, people // 12)
    departments = max(2, teams // 5)
    facts = []
    for team in range(teams):
        facts.append((f"team{team}", "part_of", f"department{team % departments}"))
        facts.append((f"team{team}", "led_by", f"person{team}"))
        facts += [(f"project{2 * team + n}", "run_by", f"team{team}") for n in range(2)]
    offices = random.integers(8, size=teams)
    skills = [random.choice(40, 3, replace=False) for _ in range(teams)]
    for person in range(people):
        team = person if person < teams else int(random.integers(teams))
        office = offices[team] if random.random() < 0.85 else random.integers(8)
        projects = [2 * team + n for n in range(2) if random.random() < 0.7]
        projects += [*random.integers(2 * teams, size=random.poisson(0.2))]
        known = [*skills[team][random.random(3) < 0.6], *random.integers(40, size=1)]
        answers = {
            "member_of": [f"team{team}"],
            "works_in": [f"department{team % departments}"],
            "reports_to": [f"person{team}"] if person >= teams else [],
            "based_in": [f"office{office}"],
            "works_on": [f"project{project}" for project in projects],
            "has_skill": [f"skill{skill}" for skill in known],
        }
        facts += [(f"person{person}", r, tail) for r, tails in answers.items() for tail in tails]
    return list(dict.fromkeys(facts))
