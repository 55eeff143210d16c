"""Small generated graphs of different characters. Each yields every true fact, some twice."""

from collections.abc import Iterator
from itertools import combinations, count, permutations

import numpy as np
from numpy.random import Generator

Facts = Iterator[tuple[str, str, str]]


def genealogy(random: Generator) -> Facts:
    """Yield five generations, in which most facts follow from others and many have an inverse."""
    names = (f"person{number}" for number in count())
    people = [(next(names), number % 2, int(random.integers(12))) for number in range(120)]
    for generation in range(5):
        for person, sex, town in people:
            yield from _about(person, sex=f"sex{sex}", born_in=f"town{town}")
            yield person, "region", f"region{town % 4}"
            yield person, "trade", f"trade{(town + random.geometric(0.6)) % 9}"
        if generation == 4:
            return
        people = [people[index] for index in random.permutation(len(people))]
        men, women = ([person for person in people if person[1] == sex] for sex in (0, 1))
        people = []
        for (father, _, town), (mother, _, _) in zip(men, women, strict=False):
            yield from _mutual(father, "spouse", mother)
            children = [next(names) for _ in range(random.poisson(2.2))]
            for child in children:
                people.append((child, int(random.integers(2)), _mostly(random, 0.8, town, 12)))
                yield from _about(child, father=father, mother=mother)
                yield from ((parent, "child", child) for parent in (father, mother))
            yield from ((one, "sibling", other) for one, other in permutations(children, 2))


def university(random: Generator) -> Facts:
    """Yield a university, with optional facts and with rules that have many exceptions."""
    staff = [[f"teacher{d}_{n}" for n in range(random.integers(4, 10))] for d in range(14)]
    taught = {}
    for department, teachers in enumerate(staff):
        yield f"department{department}", "in_faculty", f"faculty{department % 4}"
        yield teachers[0], "heads", f"department{department}"
        for teacher in teachers:
            yield teacher, "works_for", f"department{department}"
            yield teacher, "degree_from", f"school{_skewed(random, 30)}"
            taught[teacher] = [f"course{n}_{teacher}" for n in range(random.integers(1, 4))]
            for course in taught[teacher]:
                yield teacher, "teaches", course
                yield course, "offered_by", f"department{department}"
    courses = [[course for teacher in teachers for course in taught[teacher]] for teachers in staff]
    for student in (f"student{number}" for number in range(700)):
        department = int(random.integers(14))
        yield student, "member_of", f"department{department}"
        yield student, "studies_in", f"faculty{department % 4}"
        for _ in range(random.integers(2, 5)):
            yield (
                student,
                "takes",
                str(random.choice(courses[_mostly(random, 0.85, department, 14)])),
            )
        if random.random() > 0.35:
            continue
        advisor = str(random.choice(staff[department]))
        yield student, "advisor", advisor
        if random.random() < 0.5:
            yield student, "assists", str(random.choice(taught[advisor]))
        for paper in (f"paper{n}_{student}" for n in range(random.poisson(1.2))):
            venue = (2 * department + random.integers(3)) % 25
            yield from _about(paper, author=student, venue=f"venue{venue}")
            if random.random() < 0.9:
                yield paper, "author", advisor


def films(random: Generator) -> Facts:
    """Yield films and their makers, with skewed degrees and few exact rules."""
    lands = np.array([_skewed(random, 10) for _ in range(600)])
    actors = [np.flatnonzero(lands == land) for land in range(10)]
    yield from ((f"actor{n}", "citizen_of", f"land{land}") for n, land in enumerate(lands))
    yield from ((f"land{land}", "official_language", f"language{land % 6}") for land in range(10))
    for director in (f"director{number}" for number in range(130)):
        home = _skewed(random, 10)
        genre = _skewed(random, 14)
        studio = _skewed(random, 3)
        troupe = random.choice(actors[home], 4)
        yield director, "citizen_of", f"land{home}"
        for film in (f"film{n}_{director}" for n in range(random.geometric(0.25))):
            land = _mostly(random, 0.92, home, 10)
            yield from _about(film, director=director, country=f"land{land}")
            yield from _about(film, language=f"language{land % 6}", studio=f"studio{land}_{studio}")
            yield film, "genre", f"genre{_mostly(random, 0.7, genre, 14)}"
            if random.random() < 0.4:
                yield film, "genre", f"genre{_skewed(random, 14)}"
            if random.random() < 0.3:
                yield film, "writer", director
            guests = [actors[land][_skewed(random, len(actors[land]))] for _ in range(2)]
            yield from ((film, "cast", f"actor{n}") for n in [*_some(random, 0.5, troupe), *guests])


def clubs(random: Generator) -> Facts:
    """Yield a social network, whose clubs are nearly cliques."""
    people: list[str] = []
    for club in range(70):
        members = [f"person{club}_{n}" for n in range(random.integers(4, 13))]
        people += members
        city = int(random.integers(15))
        yield f"club{club}", "located_in", f"city{city}"
        for member in members:
            yield member, "member", f"club{club}"
            yield member, "lives_in", f"city{_mostly(random, 0.9, city, 15)}"
            topics = (club + random.geometric(0.5, random.poisson(1.5))) % 40
            yield from ((member, "likes", f"topic{topic}") for topic in topics)
        for one, other in _some(random, random.uniform(0.4, 0.95), [*combinations(members, 2)]):
            yield from _mutual(one, "friend", other)
    for _ in range(700):
        fan = people[random.integers(len(people))]
        star = people[_skewed(random, len(people))]
        if fan != star:
            yield fan, "follows", star
            if random.random() < 0.4:
                yield star, "follows", fan


def shop(random: Generator) -> Facts:
    """Yield lines of products, whose rules are exact, nearly so, or hold by chance."""
    yield from ((f"category{n}", "subcategory_of", f"aisle{n % 9}") for n in range(60))
    yield from ((f"brand{n}", "based_in", f"land{n % 11}") for n in range(50))
    for line in range(220):
        category = _skewed(random, 60)
        brand = (category + int(random.integers(4))) % 50
        materials = random.choice(25, random.integers(1, 4), replace=False)
        shops = (brand + np.arange(4)) % 12
        for product in (f"product{line}_{n}" for n in range(random.geometric(0.3))):
            yield from _about(product, line=f"line{line}", brand=f"brand{brand}")
            yield from _about(product, category=f"category{category}", aisle=f"aisle{category % 9}")
            yield product, "made_in", f"land{_mostly(random, 0.75, brand % 11, 11)}"
            yield product, "colour", f"colour{random.integers(8)}"
            yield from ((product, "material", f"stuff{n}") for n in _some(random, 0.97, materials))
            yield from ((product, "sold_at", f"shop{n}") for n in _some(random, 0.6, shops))


def league(random: Generator) -> Facts:
    """Yield teams and their players."""
    for number in range(48):
        team = f"team{number}"
        city = f"city{number // 2}"
        yield from _about(team, plays_in=f"division{number % 6}", home=f"ground{number}", of=city)
        yield f"ground{number}", "in_city", city
        rivals = [f"team{other}" for other in range(number % 6, 48, 6) if other != number]
        yield from ((team, "rival", rival) for rival in rivals)
        for player in (f"player{number}_{n}" for n in range(random.integers(14, 22))):
            yield team, "has_player", player
            yield from _about(player, plays_for=team, coached_by=f"coach{number}")
            yield player, "position", f"position{random.integers(4)}"
            yield player, "nationality", f"land{_mostly(random, 0.7, number % 6, 20)}"
            for former in random.choice(rivals, random.poisson(0.7)):
                yield player, "played_for", str(former)


def clinic(random: Generator) -> Facts:
    """Yield patients, who show most of their diseases' symptoms and take most of their drugs."""
    symptoms = [random.choice(70, random.integers(2, 6), replace=False) for _ in range(45)]
    drugs = [random.choice(60, random.integers(1, 3), replace=False) for _ in range(45)]
    for disease in range(45):
        yield f"disease{disease}", "specialty", f"specialty{disease % 8}"
        yield from ((f"drug{n}", "treats", f"disease{disease}") for n in drugs[disease])
        yield from ((f"disease{disease}", "presents", f"symptom{n}") for n in symptoms[disease])
    for n in range(40):
        yield from _about(f"doctor{n}", practises=f"specialty{n % 8}", works_at=f"ward{n // 8}")
    for patient in (f"patient{number}" for number in range(650)):
        ward = random.integers(5)
        yield from _about(patient, admitted_to=f"ward{ward}", blood=f"group{_skewed(random, 4)}")
        for disease in [_skewed(random, 45) for _ in range(random.geometric(0.75))]:
            yield patient, "diagnosed", f"disease{disease}"
            yield patient, "seen_by", f"doctor{8 * ward + disease % 8}"
            shown = _some(random, 0.75, symptoms[disease])
            yield from ((patient, "shows", f"symptom{n}") for n in shown)
            yield from ((patient, "takes", f"drug{n}") for n in _some(random, 0.9, drugs[disease]))


GENERATORS = {x.__name__: x for x in (genealogy, university, films, clubs, shop, league, clinic)}


def _about(head: str, **tails: str) -> Facts:
    return ((head, relation, tail) for relation, tail in tails.items())


def _mutual(one: str, relation: str, other: str) -> Facts:
    return iter([(one, relation, other), (other, relation, one)])


def _skewed(random: Generator, size: int) -> int:
    """Return a number under `size`, more often a small one."""
    return int(size * random.random() ** 2)


def _mostly(random: Generator, chance: float, usual: int, size: int) -> int:
    """Return the usual number with this chance, and otherwise any under `size`."""
    return usual if random.random() < chance else int(random.integers(size))


def _some(random: Generator, chance: float, items: np.ndarray | list) -> list:
    return [item for item in items if random.random() < chance]
