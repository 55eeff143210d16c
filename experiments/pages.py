"""The pieces of Markdown that the pages of results share."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

NOT_RUN = "not run"
_MOST_NAMED = 12  # measurements in a row of conditions


def table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """Return a table, whose columns after the first `labels` are aligned right."""
    rule = ["---"] * labels + ["---:"] * (len(header) - labels)
    lines = [map(as_text, header), rule, *(map(as_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_text(text: str) -> str:
    """Return the text on one line, with Markdown's marks escaped."""
    return re.sub(r"[\\|<`*\[]", r"\\\g<0>", " ".join(text.split()))


def conditions_section(conditions: Mapping[str, Mapping[str, str]], is_recorded: bool) -> str:
    """Return the section that says how each named measurement was taken."""
    groups = defaultdict(list)
    for name, found in conditions.items():
        alike = found["command"], found["machine"], found["version"], found.get("note", "")
        groups[alike].append(name)
    items = []
    for (command, machine, version, note), names in groups.items():
        if len(groups) == 1:
            subject = "All figures"
        elif len(names) > _MOST_NAMED:
            subject = f"{len(names)} of the {len(conditions)} measurements"
        else:
            subject = as_text("; ".join(names))
        commits = ", ".join(dict.fromkeys(conditions[name]["commit"] for name in names))
        item = f"- **{subject}:** `{command}` on {machine}, with {version}, at {commits}. {note}"
        items.append(item.strip())
    lead = "These figures come from the code as it was when this page was written."
    if is_recorded:
        lead = (
            "This page is drawn from recorded measurements. Each describes the code of the commit "
            "that is named here, and is no run of any later code."
        )
    return "\n\n".join(["## Conditions", lead, "\n".join(items)])
