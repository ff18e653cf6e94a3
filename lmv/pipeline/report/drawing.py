"""What all figures share: their style, their panels and their embedding in the page."""

import base64
import io
import math
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from lmv.pipeline.study.sweep import show

STYLE: Any = {
    "text.parse_math": False,  # a $ in a column's name is a dollar sign
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "figure.constrained_layout.use": True,
}
DPI = 130
MOST_PANELS = 6
MOST_POINTS = 3000
"""A scatter plot thins its points evenly to this many."""

_MOST_TICKS = 5
_COLOURS = [f"C{k}" for k in range(10) if k != 7]  # C7 is grey, like the constant baseline.


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str

    @classmethod
    def of(cls, figure: Figure, caption: str) -> "Picture":
        image = io.BytesIO()
        figure.set_dpi(DPI)
        # `savefig` would draw it twice.
        FigureCanvasAgg(figure).print_png(image)  # type: ignore[no-untyped-call]
        return cls(caption, f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}")


def panels(
    count: int, height: float = 2.8, width: float = 0, columns: int = 0, **options: Any
) -> tuple[Figure, Any]:
    columns = min(count, columns or (2 if count == 4 else 3))
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(min(9.0, width or 2 + 3.5 * columns), height * rows))
    return figure, [figure.add_subplot(rows, columns, i + 1, **options) for i in range(count)]


def log_scale(axes: Any, which: str) -> None:
    """Make an axis logarithmic. Its default labels need mathtext, which `STYLE` turns off."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())  # these ticks would take a third of the drawing time


def method_style(place: int) -> dict[str, Any]:
    """The colour and marker of a method. lmv has place 0, and the constant baseline place 1."""
    colour = "0.55" if place == 1 else _COLOURS[max(place - 1, 0) % len(_COLOURS)]
    return {"color": colour, "marker": "osD^v"[place // (len(_COLOURS) + 1) % 5]}


def place_along(axes: Any, labels: Any, every: bool = False) -> Any:
    """Set up the x-axis for these values of a swept key, and return their positions on it.

    With `every`, each value gets a tick even on a linear axis, provided that they are few.
    """
    if labels.dtype.kind not in "if" or not np.isfinite(labels).all():
        axes.set_xticks(range(len(labels)), [short(show(label)) for label in labels.tolist()])
        axes.margins(x=0.15)
        return np.arange(len(labels))
    positive = labels[labels > 0]
    if len(positive) < 2 or labels.min() < 0 or positive.max() < 10 * positive.min():
        if every and len(labels) <= _MOST_TICKS:
            axes.set_xticks(labels)
        return labels
    log_scale(axes, "x")
    # Ticks go at the swept values, since a range of under two decades may hold one power of ten.
    ticks = np.sort(positive)[:: math.ceil(len(positive) / _MOST_TICKS)].tolist()
    zero = [positive.min() / 10] * bool(labels.min() == 0)  # drawn one decade below the rest
    axes.set_xticks([*zero, *ticks], ["0"] * len(zero) + [f"{tick:.3g}" for tick in ticks])
    return np.where(labels > 0, labels, positive.min() / 10)


def thinned(count: int, most: int = MOST_POINTS) -> slice:
    return slice(None, None, math.ceil(max(count, 1) / most))


def legend_above(figure: Figure, axes: Any) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=4)


def panel_title(text: str) -> str:
    """Wrap a title into lines that fit the narrowest panel."""
    return textwrap.fill(short(text, 80), 30)


def short(text: str, most: int = 40) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
