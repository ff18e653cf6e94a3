"""Finished work on disk: one file a task, named by its checksum.

A file holds a count, that many fixed-size entries, and then their records. A torn or corrupt
file does not match its name, so its work counts as not done.
"""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from os.path import getmtime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Indices
from lmv.pipeline.data.packing import unpack
from lmv.pipeline.run.files import write_whole

KEYS = np.dtype(
    [
        ("key", "S16"),  # a hash of all that affects the record
        ("search", "S16"),  # the same hash without the number of starts
        ("name", "S8"),  # a hash of the setting alone, without its data, code and validation
        ("data", "S8"),
        ("code", "S8"),
        ("first", "<u4"),  # The record holds the starts from `first` up to `stop`.
        ("stop", "<u4"),
    ]
)
ENTRY = np.dtype(
    [*KEYS.descr, ("failed", "?"), ("error", "<f8"), ("check", "S16"), ("length", "<u8")]
)
_LOCATED = np.dtype([*ENTRY.descr, ("file", "<u4"), ("offset", "<u8")])
_SUFFIX = ".task1"  # a release that changes the layout changes this, and ignores other files

AnyArray = NDArray[Any]


def append(
    folder: Path, keys: AnyArray, outcomes: Sequence[tuple[bytes, bool, float, bytes]]
) -> None:
    records = [record for record, *_ in outcomes]
    pairs = zip(keys.tolist(), outcomes, strict=True)
    entries = np.array([(*key, *fields, len(record)) for key, (record, *fields) in pairs], ENTRY)
    content = b"".join([len(entries).to_bytes(8, "little"), entries.tobytes(), *records])
    write_whole(folder / f"{hashlib.sha256(content).hexdigest()}{_SUFFIX}", content)


class Journal:
    """The intact entries in a folder at one moment. Records stay on disk until they are read."""

    def __init__(self, folder: Path, before: "Journal | None" = None) -> None:
        """Files that `before` has checked are not read again."""
        self.files: list[Path] = list(before.files) if before else []
        parts = [before.entries if before else np.empty(0, _LOCATED)]
        for path in sorted(set(folder.glob(f"*{_SUFFIX}")) - set(self.files), key=getmtime):
            entries = _entries(path, len(self.files))
            if entries is not None:
                self.files.append(path)
                parts.append(entries)
        self.entries: AnyArray = np.concatenate(parts)

    def find(self, keys: AnyArray) -> Indices:
        """An entry for each key, or −1. A success outranks a failure, and the latest one wins."""
        if not len(self.entries):
            return np.full(len(keys), -1)
        order = np.lexsort((~self.entries["failed"], self.entries["key"]))
        indices = order[np.searchsorted(self.entries["key"][order], keys, side="right") - 1]
        return np.where(self.entries["key"][indices] == keys, indices, -1)

    def field(self, name: str, indices: Indices, absent: Any) -> AnyArray:
        """One field of these entries, with `absent` for each −1."""
        values = np.full(np.shape(indices), absent, _LOCATED[name])
        values[indices >= 0] = self.entries[name][indices[indices >= 0]]
        return values

    def done(self, keys: AnyArray) -> AnyArray:
        return ~self.field("failed", self.find(keys), True)

    def with_search(self, search: bytes) -> Indices:
        """The successful entries that hold starts of one setting."""
        order, keys = self._by_search
        indices = order[np.searchsorted(keys, search) : np.searchsorted(keys, search, side="right")]
        return np.asarray(indices[~self.entries["failed"][indices]])

    @cached_property
    def _by_search(self) -> tuple[Indices, AnyArray]:
        order = np.argsort(self.entries["search"])
        return order, self.entries["search"][order]

    def record(self, entry: int) -> dict[str, Any]:
        place = self.entries[entry]
        with self.files[place["file"]].open("rb") as file:
            file.seek(place["offset"])
            return dict(unpack(file.read(place["length"])))


def _entries(path: Path, number: int) -> AnyArray | None:
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != path.stem:
            return None
        file.seek(0)
        count = int.from_bytes(file.read(8), "little")
        stored = np.frombuffer(file.read(count * ENTRY.itemsize), ENTRY)
        entries = np.empty(count, _LOCATED)
        entries[list(ENTRY.names or ())] = stored
        entries["file"] = number
        entries["offset"] = file.tell() + np.cumsum(stored["length"]) - stored["length"]
    return entries
