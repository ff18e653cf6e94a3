"""Errors that a user can mend. The commands print them without a traceback."""

import difflib
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class LimitError(InputError):
    """A job past one of the stated limits."""


class TooFewLabels(InputError):
    """Nothing can be fitted yet, though rows can be suggested."""


def choices(given: object, known: Iterable[object]) -> str:
    """The remedy for an unknown name: the nearest known one, or else a list of them."""
    names = [str(name) for name in known]
    near = difflib.get_close_matches(str(given), names, n=1)
    if near:
        return f"Did you mean {near[0]!r}?"
    return f"Use one of: {first_few(names, 30)}."


def first_few(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + ", …" * (len(names) > most)


class within:  # a class, since every keyword's check enters one and a generator is slower
    """Say in which file, or under which key, bad input was found."""

    def __init__(self, place: object, joint: str = ": ") -> None:
        self.place = place
        self.joint = joint

    def __enter__(self) -> None: ...

    def __exit__(self, _kind: object, error: object, _traceback: object) -> None:
        if self.place and isinstance(error, InputError):
            raise type(error)(f"{self.place}{self.joint}{error}") from None


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with one message, and no traceback, for whatever the user can mend."""
    try:
        yield
    except InputError as error:
        sys.exit(f"lmv: {error}")
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}" if error.filename else error
        sys.exit(f"lmv: {cause}. Mend that and repeat the command; finished work is kept.")
    except KeyboardInterrupt:
        print("lmv: stopped. The same command carries on from here.", file=sys.stderr)
        sys.exit(130)
