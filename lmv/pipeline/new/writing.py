"""The text of a new study, with a comment on each guess."""

import io
import os
import shlex
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from lmv.errors import InputError, TooFewLabels, within
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.new.guesses import Guesses, StudyEntry
from lmv.pipeline.store.protection import require_outside_stores
from lmv.pipeline.study.schema import format_keys
from lmv.pipeline.tables import Format, Table, fold, read_table
from lmv.specs import from_fields

_WIDTH = 100


def write_study(
    data: Path, targets: list[str], classes: bool | None, form: Mapping[str, str], out: Path | None
) -> list[str]:
    """Write a study, but never over an existing file. Return the lines to print."""
    out = out or Path(f"{Path(data.name.removesuffix('.gz')).stem}.yaml")
    if out.exists():
        raise InputError(f"{out} exists. Move it, or give -o another name.")
    require_outside_stores(out)
    with within("--format"):
        keys = format_keys(form)
        reading = from_fields(Format, keys)
    try:
        table = read_table(data, reading, [*targets, *",".join(targets).split(",")])
        guesses = Guesses(table, _columns(table, targets), classes)
    except InputError as error:
        hint = " Here, data.KEY is --format KEY=VALUE." * (" data." in str(error))
        raise type(error)(f"{error}{hint}") from None
    file = Path(os.path.relpath(data.parent.resolve(), out.parent.resolve()), data.name).as_posix()
    sections = _sections(guesses, {"file": file, **keys})
    with out.open("x", encoding="utf-8") as stream:
        stream.writelines(f"{line}\n" for line in _lines(sections))
    command = "run"
    try:
        with within(f"{out} was written, but needs a change"):
            notes = Snapshot.take(out).notes
    except TooFewLabels:
        notes = ["There are too few labels for a run, so start by asking which rows to label."]
        command = "suggest"
    remarks = [
        f"{key}: {textwrap.shorten(_flow(value), 60, placeholder=' …')}. {remark}"
        for entries in sections.values()
        for key, value, remark in entries
        if remark
    ]
    return [
        f"Wrote {out}, for the {len(table):,} rows of {table.name}. Check what was guessed:",
        *(line for text in (*remarks, *notes) for line in _wrapped(text, "  ", "    ")),
        f"Then: lmv {command} {shlex.quote(str(out))}",
    ]


def _columns(table: Table, targets: list[str]) -> list[str]:
    """The target columns. A comma separates names, unless it is part of a column's name."""
    known = set(map(fold, table.columns))
    names = [
        name
        for given in targets
        for name in ([given] if fold(given) in known else given.split(","))
    ]
    with within("--targets"):
        return list(
            dict.fromkeys(column for name in names if name for column in table.select(name))
        )


def _sections(guesses: Guesses, keys: dict[str, Any]) -> dict[str, list[StudyEntry]]:
    data = {key: StudyEntry(key, value) for key, value in keys.items()}
    data |= {entry.key: entry for entry in guesses.data()}
    model = "multiview_classifier" if guesses.classes else "multiview_regressor"
    sections = {"data": list(data.values()), "model": [StudyEntry("type", model, guesses.remark)]}
    return sections | ({"validation": guesses.validation} if guesses.validation else {})


def _lines(sections: dict[str, list[StudyEntry]]) -> Iterator[str]:
    for section, entries in sections.items():
        yield f"{section}:"
        for key, value, remark in entries:
            yield from _wrapped(remark, "  # ", "  # ")
            first, *rest = _flow(value).splitlines()
            yield from (f"  {key}: {first}", *(f"    {line.lstrip()}" for line in rest))


def _wrapped(text: str, first: str, later: str) -> list[str]:
    """Wrap text. Control characters become spaces: they could end a comment or steer a terminal."""
    plain = "".join(sign if sign.isprintable() else " " for sign in text)
    return textwrap.wrap(plain, _WIDTH, initial_indent=first, subsequent_indent=later)


def _flow(value: Any) -> str:
    """A value in YAML's flow style."""
    text = io.StringIO()
    yaml = YAML()
    yaml.default_flow_style = True
    yaml.width = _WIDTH - 20
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump({0: value}, text)  # Inside a mapping, a bare name is quoted if flow style needs it.
    return text.getvalue().strip().removeprefix("{0:").removesuffix("}").strip()
