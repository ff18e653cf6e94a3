"""Errors that a user can mend. The commands print them without a traceback."""

import difflib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class LimitError(InputError):
    """A job past one of the stated limits."""


def choices(given: object, known: Iterable[object]) -> str:
    """The remedy for an unknown name: the nearest known one, or else a list of them."""
    names = [str(name) for name in known]
    near = difflib.get_close_matches(str(given), names, n=1)
    if near:
        return f"Did you mean {near[0]!r}?"
    return f"Use one of: {', '.join(names[:30])}{', …' if len(names) > 30 else ''}."


@contextmanager
def within(place: object, joint: str = ": ") -> Iterator[None]:
    """Say in which file, or under which key, bad input was found."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}{joint}{error}" if place else error) from None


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
