"""A study file as the studies that it stands for: one for each of its `datasets`, or itself."""

import re
from pathlib import Path
from typing import Any

from lmv.errors import InputError, LimitError, within
from lmv.pipeline.study.documents import read_yaml
from lmv.pipeline.study.schema import SECTION
from lmv.pipeline.study.settings import Study
from lmv.rules import MAPPING

MAX_DATASETS = 500

_NAME = re.compile(r"(?!\.)[^\x00-\x1f/\\]+")
_MOST_NAME_BYTES = 80  # Percent-encoding may triple this in the name of the data set's folder.
_ALTERNATIVES = ({"file", "generator"}, {"inputs", "views"})


def read_studies(path: Path) -> dict[str, Study]:
    """The studies by their data sets' names. A file without `datasets` has one, under ""."""
    with within(path):
        content = read_yaml(path)
        if not isinstance(content, dict) or "datasets" not in content:
            return {"": Study(content)}
        datasets = _checked(SECTION.check("datasets", content.pop("datasets")))
        shared = SECTION.check("data", content.get("data"))
    studies = {}
    for name, data_keys in datasets.items():
        with within(place(path, name)):
            studies[name] = Study(content | {"data": _joined(shared, data_keys)})
    return studies


def place(path: Path, dataset: str) -> str:
    """Name a study file, and a data set in it, for messages."""
    return f"{path}, data set {dataset}" if dataset else str(path)


def _checked(datasets: dict[str, Any]) -> dict[str, Any]:
    if not datasets:
        raise InputError("datasets: there is none. Give each a name and its keys of `data`.")
    if len(datasets) > MAX_DATASETS:
        raise LimitError(
            f"datasets: there are {len(datasets):,}, and the limit is {MAX_DATASETS}. Split the "
            "study, and join the parts with `lmv compare`."
        )
    seen: dict[str, str] = {}
    for name, data_keys in datasets.items():
        if not _NAME.fullmatch(name) or len(name.encode()) > _MOST_NAME_BYTES:
            raise InputError(
                f"datasets: {name[:100]!r} cannot name a file. Give a short name with no slash, "
                "and no dot in front."
            )
        other = seen.setdefault(name.casefold(), name)
        if other != name:
            raise InputError(f"datasets: {other} and {name} may be one file's name. Rename one.")
        MAPPING.check(f"datasets.{name}", data_keys)
    return datasets


def _joined(shared: dict[str, Any], data_keys: dict[str, Any]) -> dict[str, Any]:
    """Override the shared keys. A key also replaces its alternative, as `views` does `inputs`."""
    replaced = {key for pair in _ALTERNATIVES if pair & data_keys.keys() for key in pair}
    return {key: value for key, value in shared.items() if key not in replaced} | data_keys
