"""What the pages share: their templates, and drawing their figures."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from lmv.pipeline.report.drawing import STYLE, Picture

_DRAWING = threading.Lock()  # Matplotlib's settings are global, and rules run in threads
# Escaping is on for everything, so users' names and messages stay text.
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def filled(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html.jinja").render(**values)


def drawn(sections: dict[str, list[Iterator[Picture]]]) -> dict[str, list[Picture]]:
    with _DRAWING, matplotlib.rc_context(STYLE):
        return {name: list(_pictures_or_errors(drawings)) for name, drawings in sections.items()}


def _pictures_or_errors(drawings: list[Iterator[Picture]]) -> Iterator[Picture]:
    """A figure that cannot be drawn is replaced by its error, so the page is still written."""
    for pictures in drawings:
        try:
            yield from pictures
        except Exception as error:
            yield Picture(f"A figure could not be drawn: {error}", "")
