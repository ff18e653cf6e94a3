"""The user's own Python files. They travel as text, and their classes belong to one study."""

import functools
import hashlib
import re
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from types import ModuleType
from typing import Any

from lmv.errors import InputError, LimitError
from lmv.pipeline.study.generators import GENERATORS
from lmv.specs import IMPORTED, Scope, scoped

MAX_BYTES = 1_000_000
_LOADING = threading.Lock()


class Imports:
    """Files that have been run, in order. Each may import those before it by name."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.modules: dict[str, ModuleType] = {}
        self.scope: Scope = {}
        self._hashes: dict[str, str] = {}
        """For each class's name and each file's stem, a hash of all the code that it depends on."""
        self._files: dict[str, str] = {}
        for name, source in files.items():
            self._load(name, source)

    @staticmethod
    def of(files: Mapping[str, bytes]) -> "Imports":
        """The imports of these files. Each set of files is run only once in a process."""
        with _LOADING:
            return _loaded(tuple(files.items()))

    def active(self) -> AbstractContextManager[None]:
        return scoped(self.scope)

    def install(self) -> None:
        """Register the classes permanently, as if the user had imported the files."""
        for registry, types in self.scope.items():
            registry.shared |= types

    def behind(self, section: Any) -> list[str]:
        """The hashes of the files on which this part of a study depends."""
        words = texts(section) if self._hashes else ()
        names = {name for word in words for name in (word, word.partition(".")[0])}
        return sorted({self._hashes[name] for name in names & self._hashes.keys()})

    def record(self) -> dict[str, dict[str, Any]]:
        """What a store keeps of each family's classes, by their names. It is no code."""
        return {
            registry.family: {
                name: {"file": self._files[cls.__module__]}
                | ({"views": getattr(cls, "views", {})} if registry is GENERATORS else {})
                for name, cls in types.items()
            }
            for registry, types in self.scope.items()
        }

    def _load(self, name: str, source: bytes) -> None:
        stem = Path(name).stem
        code = source.decode(errors="replace")
        if stem in self.modules:
            raise InputError(f"imports: two files are named {stem}. Rename one.")
        # An earlier file counts as used wherever its name or that of one of its classes stands.
        used = [
            earlier_hash
            for key, earlier_hash in self._hashes.items()
            if re.search(rf"\b{re.escape(key)}\b", code)
        ]
        hashed = hashlib.sha256(source + "".join(sorted(set(used))).encode()).hexdigest()
        module = ModuleType(f"{IMPORTED}{hashed[:16]}")
        sys.modules[module.__name__] = module  # a dataclass looks its module up
        earlier = {key: loaded for key, loaded in self.modules.items() if key not in sys.modules}
        sys.modules.update(earlier)
        try:
            with self.active():
                exec(compile(source, name, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            raise InputError(f"imports: {_fault(name, error)}") from None
        finally:
            for key in earlier:
                del sys.modules[key]
        self.modules[stem] = module
        self._files[module.__name__] = name
        classes = (pair for types in self.scope.values() for pair in types.items())
        defined = [key for key, cls in classes if cls.__module__ == module.__name__]
        for key in [stem, *defined]:
            self._hashes[key] = hashed + self._hashes.get(key, "").replace(hashed, "")


@functools.lru_cache(maxsize=16)
def _loaded(files: tuple[tuple[str, bytes], ...]) -> Imports:
    return Imports(dict(files))


def read_files(folder: Path, names: Iterable[str]) -> dict[str, bytes]:
    files = {}
    for name in names:
        path = folder / name
        if not path.is_file():
            raise InputError(f"imports: there is no file {path}. Check the path.")
        if path.stat().st_size > MAX_BYTES:
            raise LimitError(f"imports: {name} has over {MAX_BYTES:,} bytes. Give a Python file.")
        files[name] = path.read_bytes()
    return files


def texts(node: Any) -> Iterator[str]:
    """Every text among the values of nested data."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict | list):
        for value in node.values() if isinstance(node, dict) else node:
            yield from texts(value)


def _fault(name: str, error: BaseException) -> str:
    lines = [
        frame.lineno
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename == name
    ]
    where = f"{name}, line {lines[-1]}" if lines else name
    if isinstance(error, InputError):
        return f"{where}: {error}"
    remedy = "Mend the file."
    if isinstance(error, ModuleNotFoundError):
        remedy = "Install it or, if it is a file of yours, list it before this one."
    return f"{where}: {type(error).__name__}: {error}. {remedy}"
