"""The multiview problem on one table: reductions for any γ, graph, labelled rows and coupling."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lmv.arrays import Array, Indices
from lmv.hilbert.cache import Cache, budget, digest
from lmv.hilbert.multiview.graphs import Laplacian, laplacians
from lmv.hilbert.multiview.landmarks import Basis, Restricted
from lmv.hilbert.multiview.separated import Features, Separated, Supervised, System
from lmv.hilbert.multiview.setting import Pattern, Setting
from lmv.hilbert.multiview.views import Views
from lmv.hilbert.reduction import Reduction
from lmv.linalg.grams import Gram
from lmv.linalg.memory import memory_limit, require_memory
from lmv.linalg.outputs import Coupled, Separate
from lmv.linalg.triangles import LARGE
from lmv.progress import steps


class Multiview:
    """Builds kernels, graphs and factors when a reduction first needs them, and keeps a few."""

    def __init__(self, views: Views) -> None:
        self.views = views
        self._kernels: Cache[Array] = Cache()
        self._laplacians: Cache[list[Laplacian]] = Cache()
        self._bases: Cache[Basis] = Cache()
        self._penalties: Cache[list[Array]] = Cache()
        self._systems: Cache[System] = Cache()
        self._grams: Cache[Gram] = Cache()

    def sized(
        self, setting: Setting, pattern: Pattern, landmarks: int | str | None, seed: int
    ) -> Setting:
        """The setting with its number of landmarks, refused if it cannot fit in memory."""
        views = self.views
        if isinstance(landmarks, str):
            most = min(2000 if views.rows <= 50_000 else 1000, 6000 // views.count, views.rows // 4)
            landmarks = 0 if self._fits_exactly(setting, pattern) else most
        # With every row a landmark the problem is the exact one, whose factors round less.
        count = int(landmarks) if landmarks and landmarks < views.rows else 0
        setting = replace(setting, landmarks=count, seed=seed)
        self._require_room(setting, pattern)
        return setting

    def _fits_exactly(self, setting: Setting, pattern: Pattern) -> bool:
        """Whether two workers could each hold the exact problem."""
        side = max(pattern.side, 0 if setting.supervised else self.views.rows)
        return side <= LARGE and 8 * self._exact_floats(setting, pattern) <= 0.3 * memory_limit()

    def _require_room(self, setting: Setting, pattern: Pattern) -> None:
        if setting.landmarks:
            size = sum(min(setting.landmarks, len(rows)) for rows in self.views.members)
            what = f"A fit with {setting.landmarks:,} landmarks for each view"
            require_memory(6 * size**2, what, "Use fewer landmarks.")
        else:
            what = f"An exact fit of {self.views.rows:,} rows with {len(pattern.rows):,} labelled"
            require_memory(self._exact_floats(setting, pattern), what, "Set landmarks to 'auto'.")

    def reduction(self, setting: Setting, pattern: Pattern) -> "ViewReduction":
        unit = setting.unit()
        floats = pattern.floats
        if setting.landmarks:
            floats = min(floats, budget() / 2)
        gram = self._grams.get((unit, pattern.key), floats, lambda: self._gram(unit, pattern))
        return ViewReduction(self, setting, pattern, gram)

    def system(self, unit: Setting) -> System:
        """The system of a setting with γ_A = 1."""
        if unit.landmarks:
            floats = (self.views.count * unit.landmarks) ** 2
            return self._systems.get(unit, floats, lambda: self._restricted(unit))
        if unit.supervised:
            return Supervised(self.views)
        floats = (
            2 * self.views.count + 1 if unit.gamma_b else self.views.count
        ) * self.views.rows**2
        return self._systems.get(unit, floats, lambda: self._separated(unit))

    def recall(self, setting: Setting) -> float:
        """The share of true nearest neighbours in the setting's graphs, at the least."""
        if not (setting.gamma_w and setting.landmarks):
            return 1.0
        return min(laplacian.recall for laplacian in self._graphs(setting))

    def fitted(self, setting: Setting, pattern: Pattern, coef: Array) -> Array:
        """C K a on the table's own rows, from what the caches hold where that is small."""
        views, rows = self.views, pattern.rows
        many = setting.supervised and views.count * views.rows * len(rows) > budget() / 8
        if setting.landmarks or many:
            return views.values(coef, views.points)
        values = np.zeros(coef.shape)
        for view in range(views.count):
            if not setting.supervised:
                own = self._features[view]
                values[own.rows, view] = own.values(coef[:, view])
            elif len(centres := rows[views.present[rows, view]]):
                values[:, view] = self._kernel(view, centres) @ coef[centres, view]
        return np.asarray(np.einsum("iv,ivo->io", views.shares, values))

    def _exact_floats(self, setting: Setting, pattern: Pattern) -> float:
        if setting.supervised:
            return pattern.floats
        rows, squares = self.views.rows, self.views.count * (3 if setting.gamma_b else 2) + 3
        return squares * rows**2 + 2 * rows * len(pattern.rows) + pattern.floats

    def _gram(self, unit: Setting, pattern: Pattern) -> Gram:
        if pattern.coupling is None:
            return Separate.of(self.system(unit).gram(pattern.rows), pattern.known)
        values, vectors = pattern.spectrum
        units = [unit.unit(value) for value in values]
        grams = {own: self.system(own).gram(pattern.rows) for own in dict.fromkeys(units)}
        return Coupled([grams[own] for own in units], values, vectors, pattern.known)

    def _kernel(self, view: int, centres: Indices) -> Array:
        views = self.views
        return self._kernels.get(
            (view, digest(centres)),
            views.rows * len(centres),
            lambda: views.gram(view, slice(None), views.points[view][centres]),
        )

    @cached_property
    def _features(self) -> list[Features]:
        views = steps(range(self.views.count), "Factoring the kernels")
        return [Features(self.views, view) for view in views]

    def _graphs(self, setting: Setting) -> list[Laplacian]:
        graphs = setting.graphs if setting.gamma_w else (None,) * self.views.count
        approximate = setting.landmarks > 0
        return self._laplacians.get(
            (graphs, approximate),
            16 * self.views.rows * self.views.count,
            lambda: laplacians(self.views, graphs, approximate),
        )

    def _separated(self, unit: Setting) -> Separated:
        graphs = self._graphs(unit)
        return Separated(self.views, self._features, graphs, unit.gamma_w, unit.gamma_b)

    def _restricted(self, unit: Setting) -> Restricted:
        key, floats = (unit.landmarks, unit.seed), self.views.count * unit.landmarks**2
        basis = self._bases.get(key, floats, lambda: Basis(self.views, *key))
        within: list[Array] = []
        if unit.gamma_w:
            within = self._penalties.get(
                (key, unit.graphs), floats, lambda: basis.within(self._graphs(unit))
            )
        return Restricted(basis, [unit.gamma_w * penalty for penalty in within], unit.gamma_b)


class ViewReduction(Reduction):
    """`lift` gives a by row, view and output, with zeros where the expansion has no term."""

    def __init__(self, problem: Multiview, setting: Setting, pattern: Pattern, gram: Gram) -> None:
        super().__init__(gram, setting.gamma_a)
        self._problem, self._setting, self._pattern = problem, setting, pattern

    def lift(self, beta: Array) -> Array:
        pattern, system = self._pattern, self._problem.system
        table = np.zeros(pattern.known.shape)
        table[pattern.known] = beta / self._setting.gamma_a
        unit = self._setting.unit()
        if pattern.coupling is None or unit.supervised:
            return system(unit).lift(pattern.rows, table)
        values, vectors = pattern.spectrum
        parts = [
            system(unit.unit(value)).lift(pattern.rows, column[:, None])
            for value, column in zip(values, (table @ vectors).T, strict=True)
        ]
        return np.asarray(np.concatenate(parts, axis=2) @ vectors.T)

    def residual(self, mismatch: Array) -> Array:
        return np.asarray(np.sqrt(mismatch**2 @ self._share_squares) / self._setting.gamma_a)

    @cached_property
    def _share_squares(self) -> Array:
        by_row = (self._problem.views.shares[self._pattern.rows] ** 2).sum(axis=1)
        return np.repeat(by_row, self._pattern.known.sum(axis=1))
