"""Tables that a study can name in place of a file. A new generator is one class with a `name`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from lmv.arrays import Array, NamedArrays
from lmv.rules import NON_NEGATIVE, Rule, is_number, whole
from lmv.specs import Named, Registry, keyword

GENERATORS: "Registry[Generator]" = Registry("generator")


def _is_table(values: Any) -> bool:
    columns = values.values() if isinstance(values, dict) else []
    lengths = {len(column) if isinstance(column, list) else 0 for column in columns}
    return len(lengths) == 1 and lengths != {0}


_ROWS = whole(2, 10_000_000)
_SHARE = Rule(lambda v: is_number(v) and 0 <= v <= 1, "a number from 0 to 1")
_SPAN = Rule(lambda v: is_number(v) and 0 < v <= 1, "a number above 0 and at most 1")
_TABLE = Rule(_is_table, "a list for each column, all of one length")


@dataclass(frozen=True)
class Generator(Named, ABC):
    """A table of columns, and which of them a study uses unless it says otherwise."""

    _family = GENERATORS
    views: ClassVar[dict[str, list[str]]]
    """Names or patterns for each view. One view under "" stands for `inputs`."""
    targets: ClassVar[list[str]]
    random: ClassVar[bool] = True
    """False where every seed gets the same table."""

    @abstractmethod
    def columns(self, rng: np.random.Generator) -> NamedArrays: ...


def _split(points: int, labelled: int) -> Any:
    return np.where(np.arange(points) < labelled, "train", "test")


@dataclass(frozen=True)
class Inline(Generator):
    """A small table written out in the study file, a list for each column."""

    values: dict[str, list[Any]] = keyword(_TABLE)
    name = "table"
    views: ClassVar = {"": ["x*"]}
    targets: ClassVar = ["y*"]
    random = False

    def columns(self, rng: np.random.Generator) -> NamedArrays:
        # As text, so that the cells are read as a file's would be.
        return {
            name: np.array(["" if cell is None else str(cell) for cell in cells])
            for name, cells in self.values.items()
        }


@dataclass(frozen=True)
class Toy(Generator):
    """Random points of Section 3.6, in the two squares (3.36) and (3.37) by turns."""

    points: int = keyword(_ROWS, 6)
    labelled: int = keyword(_ROWS, 2)
    name = "toy"
    views: ClassVar = {"": ["x1", "x2"]}
    targets: ClassVar = ["y1", "y2"]

    def columns(self, rng: np.random.Generator) -> NamedArrays:
        second = np.arange(self.points) % 2 == 1
        x = rng.uniform(0.25, 1, (self.points, 2))
        x[second, 0] *= -1
        # Labels from a random smooth function give the test rows something to be right about.
        y = rng.uniform(0.5, 1.5, 2) * np.sin(x @ rng.normal(size=(2, 2)) + rng.uniform(0, 6, 2))
        return {
            "x1": x[:, 0],
            "x2": x[:, 1],
            "region": 1.0 + second,
            "y1": y[:, 0],
            "y2": np.where(second, y[:, 1], np.nan),
            "split": _split(self.points, self.labelled),
        }


@dataclass(frozen=True)
class Outliers(Generator):
    """A smooth surface on the unit square. A share of the training labels are gross outliers."""

    points: int = keyword(_ROWS, 200)
    labelled: int = keyword(_ROWS, 40)
    share: float = keyword(_SHARE, 0.2)
    noise: float = keyword(NON_NEGATIVE, 0.05)
    name = "outliers"
    views: ClassVar = {"": ["x1", "x2"]}
    targets: ClassVar = ["y"]

    def columns(self, rng: np.random.Generator) -> NamedArrays:
        x = rng.uniform(size=(self.points, 2))
        y = np.sin(4 * x[:, 0]) * np.cos(3 * x[:, 1]) + self.noise * rng.normal(size=self.points)
        outliers = round(self.share * min(self.labelled, self.points))
        y[:outliers] += rng.choice([-1, 1], outliers) * rng.uniform(2, 4, outliers)
        return {"x1": x[:, 0], "x2": x[:, 1], "y": y, "split": _split(self.points, self.labelled)}


@dataclass(frozen=True)
class Valley(Generator):
    """A metal that is richest along a winding river. The sites are cells of a grid to map it on."""

    sites: int = keyword(whole(1, 1000), 70)
    name = "valley"
    views: ClassVar = {"": ["east", "north"]}
    targets: ClassVar = ["zinc"]

    def columns(self, rng: np.random.Generator) -> NamedArrays:
        east, north = np.mgrid[0:4000:50.0, -1600:1600:50.0].reshape(2, -1)
        offset = north - 650 * np.sin(east / 700)
        in_valley = np.abs(offset) < 900
        east, north, offset = east[in_valley], north[in_valley], offset[in_valley]
        waves = np.cos(np.column_stack([east, north]) @ rng.normal(size=(2, 30)) / 500 + range(30))
        logs = 4.5 + 1.3 * np.exp(-((offset / 450) ** 2)) + 0.06 * waves.sum(axis=1)
        zinc = np.exp(logs + 0.08 * rng.normal(size=len(offset))).round()
        zinc[rng.permutation(len(offset))[self.sites :]] = np.nan
        return {"east": east, "north": north, "zinc": zinc}


@dataclass(frozen=True)
class Curves(Generator):
    """Curves on (0, span) that have their kinks at the same few centres."""

    points: int = keyword(_ROWS, 200)
    outputs: int = keyword(whole(1, 100), 4)
    centres: int = keyword(whole(1, 1000), 5)
    noise: float = keyword(NON_NEGATIVE, 0.1)
    span: float = keyword(_SPAN, 1.0)
    name = "curves"
    views: ClassVar = {"": ["x"]}
    targets: ClassVar = ["y_*"]

    def columns(self, rng: np.random.Generator) -> NamedArrays:
        x = np.sort(rng.uniform(size=self.points))
        y = self.noise * rng.normal(size=(self.points, self.outputs))
        steps = np.arange(self.centres) + rng.uniform(0.2, 0.8, self.centres)
        for centre in steps / self.centres:
            y += np.outer(np.exp(-np.abs(x - centre) / 0.2), rng.normal(size=self.outputs))
        return {"x": self.span * x, **_numbered("y", y)}


@dataclass(frozen=True)
class Echoes(Generator):
    """A few sources between the points of a line, blurred, each with a phase in each channel."""

    points: int = keyword(_ROWS, 40)
    outputs: int = keyword(whole(1, 100), 2)
    centres: int = keyword(whole(1, 1000), 3)
    noise: float = keyword(NON_NEGATIVE, 0.01)
    name = "echoes"
    views: ClassVar = {"": ["x"]}
    targets: ClassVar = ["y_*"]

    def columns(self, rng: np.random.Generator) -> NamedArrays:
        x = np.linspace(0, 1, self.points)
        sources = (np.arange(self.centres) + rng.uniform(0.3, 0.7, self.centres)) / self.centres
        phases = np.exp(2j * np.pi * rng.random((self.centres, self.outputs)))
        noise = rng.normal(0, self.noise, (self.points, self.outputs, 2)) @ [1, 1j]
        return {
            "x": x,
            **_numbered("y", np.exp(-(((x[:, None] - sources) / 0.06) ** 2)) @ phases + noise),
        }


@dataclass(frozen=True)
class Doses(Generator):
    """A drug's level in made-up patients over a day. The hours are uneven, and many are missed."""

    points: int = keyword(_ROWS, 60)
    share: float = keyword(_SHARE, 0.4)
    noise: float = keyword(NON_NEGATIVE, 0.15)
    name = "doses"
    views: ClassVar = {"": ["dose", "weight", "age"]}
    targets: ClassVar = ["hour_*"]

    def columns(self, rng: np.random.Generator) -> NamedArrays:
        hours = np.array([0.5, 1, 2, 3, 4, 6, 8, 12, 18, 24])
        dose, weight, age = rng.uniform([100, 50, 20], [400, 100, 80], (self.points, 3)).T.round()
        rate = (0.25 - 0.002 * age) * rng.lognormal(0, 0.15, self.points)
        y = 2 * (dose / weight)[:, None] * (np.exp(-rate[:, None] * hours) - np.exp(-0.8 * hours))
        y += rng.normal(0, self.noise, y.shape)
        y[rng.random(y.shape) < self.share] = np.nan
        levels = {f"hour_{hour:g}": column for hour, column in zip(hours, y.T, strict=True)}
        return {"dose": dose, "weight": weight, "age": age, **levels}


@dataclass(frozen=True)
class Diabetes(Generator):
    """The 442 patients of Efron et al. (2004), as scikit-learn ships them."""

    name = "diabetes"
    views: ClassVar = {"body": ["age", "sex", "bmi", "bp"], "serum": ["s[1-6]"]}
    targets: ClassVar = ["progression"]
    random = False

    def columns(self, rng: np.random.Generator) -> NamedArrays:
        from sklearn.datasets import load_diabetes

        table = load_diabetes(scaled=False)
        return dict(zip(table.feature_names, table.data.T, strict=True), progression=table.target)


@dataclass(frozen=True)
class Digits(Generator):
    """The 1,797 digits of Alpaydin and Kaynak (1998), as scikit-learn ships them.

    The second view is the change between neighbouring pixels, down and across.
    """

    name = "digits"
    views: ClassVar = {"pixels": ["pixel_*"], "edges": ["edge_*"]}
    targets: ClassVar = ["digit"]
    random = False

    def columns(self, rng: np.random.Generator) -> NamedArrays:
        from sklearn.datasets import load_digits

        table = load_digits()
        edges = [np.diff(table.images, axis=axis).reshape(len(table.data), -1) for axis in (1, 2)]
        return {
            **_numbered("pixel", table.data),
            **_numbered("edge", np.hstack(edges)),
            "digit": table.target,
        }


@dataclass(frozen=True)
class _Measured(Generator):
    """A table of measurements and classes that scikit-learn ships under the same name."""

    views: ClassVar = {"": ["*"]}
    targets: ClassVar = ["class"]
    random = False

    def columns(self, rng: np.random.Generator) -> NamedArrays:
        from sklearn import datasets

        table = getattr(datasets, f"load_{self.name}")()
        inputs = dict(zip(map(str, table.feature_names), table.data.T, strict=True))
        return inputs | {"class": table.target_names[table.target]}


class Iris(_Measured):
    """Fisher's (1936) 150 flowers."""

    name = "iris"


class Wine(_Measured):
    """The 178 wines of Forina et al. (1991)."""

    name = "wine"


class BreastCancer(_Measured):
    """The 569 tumours of Street, Wolberg and Mangasarian (1993)."""

    name = "breast_cancer"


@dataclass(frozen=True)
class Recorded(Generator):
    """Stands in for a user's generator when a store is read. A model needs only its views."""

    views: dict[str, list[str]]  # type: ignore[misc]
    random = False

    def columns(self, rng: np.random.Generator) -> NamedArrays:
        raise NotImplementedError("A store holds the cells, and never makes them again.")


def _numbered(stem: str, values: Array) -> NamedArrays:
    return {f"{stem}_{i}": column for i, column in enumerate(values.T)}
