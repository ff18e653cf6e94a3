"""What a loss or a kernel declares about its formula holds for that formula alone."""

from collections.abc import Collection


def drop_stale_claims(
    cls: type, base: type, formula: Collection[str], claims: Collection[str]
) -> None:
    """Reset to the defaults of `base` the claims that `cls` inherits from beyond its formula."""
    stated: set[str] = set()
    for ancestor in cls.__mro__:
        stated.update(vars(ancestor))
        if stated.intersection(formula):
            break
    for claim in set(claims) - stated:
        setattr(cls, claim, getattr(base, claim))
