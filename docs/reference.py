"""Writes reference.md from the estimators' docstrings: `python docs/reference.py`."""

import inspect
import re
from collections import Counter
from pathlib import Path

from lmv.estimators.base import MODELS

PAGE = Path(__file__).with_suffix(".md")
TITLE = """\
# Estimator reference

`python docs/reference.py` makes this page from the docstrings, which `help()` shows with an
example. In a study, the keywords stand under `model:`. What several estimators have stands once,
under [shared keywords](#shared-keywords), [shared attributes](#shared-attributes) and
[methods](#methods).
"""
ESTIMATORS = sorted(MODELS.types.values(), key=lambda cls: "Multiview" not in cls.__name__)


def sections(owner):
    """The parts of a docstring in NumPy's style, by heading. The text before the first has ""."""
    summary, *rest = re.split(r"^(\w+)\n-{3,}\n", inspect.getdoc(owner), flags=re.M)
    return {"": summary.strip(), **dict(zip(rest[::2], rest[1::2], strict=True))}


def entries(owner, heading):
    """The name, type and meaning of each entry under this heading."""
    listed = re.findall(
        r"^(\S.*?) : (.*)\n((?:    .*\n?)+)", sections(owner).get(heading, ""), re.M
    )
    return [(name, kind, " ".join(meaning.split())) for name, kind, meaning in listed]


def methods(cls):
    """Each public method that lmv defines, by its name."""
    members = inspect.getmembers(cls, inspect.isfunction)
    return {
        name: method
        for name, method in members
        if not name.startswith("_") and method.__module__.startswith("lmv.")
    }


def table(what, rows):
    lines = [f"| `{name}` | {kind} | {meaning} |" for name, kind, meaning in rows]
    return "\n".join([f"| {what} | type | meaning |", "| --- | --- | --- |", *lines, ""])


def names(words):
    return ", ".join(f"`{word}`" for word in words)


def shared(heading):
    counts = Counter(entry for cls in ESTIMATORS for entry in entries(cls, heading))
    return [entry for entry, count in counts.items() if count > 1]


def estimator(cls):
    yield f"## {cls.__name__}\n\n{sections(cls)['']}\n"
    lists = []
    for heading, what in (("Parameters", "keyword"), ("Attributes", "attribute")):
        rows = [entry for entry in entries(cls, heading) if entry not in shared(heading)]
        if rows:
            yield table(what, rows)
        others = (entry[0] for entry in entries(cls, heading) if entry not in rows)
        lists.append(f"- Shared {what}s: {names(others)}.")
    yield "\n".join(
        [f"- In a study: `type: {cls.name}`.", *lists, f"- Methods: {names(methods(cls))}.\n"]
    )


def method_tables():
    """Each method once. An entry that an earlier method has is not repeated."""
    users = {}
    for cls in ESTIMATORS:
        for name, method in methods(cls).items():
            users.setdefault((name, method), []).append(cls.__name__)
    seen = set()
    for (name, method), classes in sorted(users.items(), key=lambda item: item[0][0]):
        parameters = entries(method, "Parameters")
        yield f"### `{name}({', '.join(entry[0] for entry in parameters)})`\n"
        owners = "all estimators" if len(classes) == len(ESTIMATORS) else names(classes)
        yield f"{sections(method)['']} It is a method of {owners}.\n"
        for what, rows in (("argument", parameters), ("result", entries(method, "Returns"))):
            new = [entry for entry in rows if entry not in seen]
            seen.update(new)
            if new:
                yield table(what, new)


def page():
    parts = [TITLE, *(part for cls in ESTIMATORS for part in estimator(cls))]
    parts += ["## Shared keywords\n", table("keyword", shared("Parameters"))]
    parts += ["## Shared attributes\n", table("attribute", shared("Attributes"))]
    parts += ["## Methods\n", "An argument or result is described where it first appears.\n"]
    return "\n".join([*parts, *method_tables()])


if __name__ == "__main__":
    PAGE.write_text(page())
