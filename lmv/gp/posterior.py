"""The mixture of the draws' solves, from which a default model predicts.

Each draw has its own kernel, and turns the labels into Gaussian ones with a noise σ²_j each. Its
posterior mean minimises (2.14) under the squared loss, with the weight l γ_A / σ²_j on label j.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import log_ndtr, logit, logsumexp

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.gp.draws import KernelDraws, draw_counts
from lmv.gp.groups import GroupDraws
from lmv.gp.labels import Likelihoods, Normal, is_probit
from lmv.gp.predictive import Predictive, expected_label
from lmv.gp.sites import LimitSites, fitted_sites
from lmv.inputs.transform import InputTransform
from lmv.kernels.localised import LocalisedKernel, ScalarTerm
from lmv.linalg.grams import Cholesky
from lmv.linalg.memory import require_memory
from lmv.linalg.triangles import times_upper
from lmv.measures import PLAIN, Measures
from lmv.progress import blocks, steps
from lmv.validation import tied_rows

MATRICES = 5
"""So many matrices on the labels are held at once, while a draw is solved."""


class Solve(NamedTuple):
    """One draw's solve on one set of related outputs. Sums are not yet divided by l."""

    coef: Array
    objective: float
    at_zero: float
    """The objective of the coefficients 0."""
    gap: float
    """The duality gap, by which the objective exceeds the minimum at most."""
    residual: float
    """The squared norm of the paper's H."""
    terms: float
    """The squared norm of what adds up to H, beside which it must be rounding."""

    @classmethod
    def of(cls, gram: Array, noise: Array, y: Array, base: float) -> "Solve":
        """y has a column for each function that shares this Gram matrix. `base` is l γ_A."""
        coef = Cholesky(gram.copy(), noise).apply(y.T).T
        values = gram @ coef
        weights = base / noise[:, None]
        objective = np.sum(weights * (y - values) ** 2) + base * np.vdot(coef, values)
        h = coef - (y - values) / noise[:, None]
        gap = base * np.sum(noise[:, None] * h**2)
        roots = np.sqrt(gram.diagonal())
        terms = np.abs(coef) + (np.abs(y) + np.outer(roots, roots @ np.abs(coef))) / noise[:, None]
        return cls(coef, objective, np.sum(weights * y**2), gap, np.sum(h**2), np.sum(terms**2))


@dataclass(frozen=True, eq=False)
class Mixture:
    kernel: LocalisedKernel
    likelihoods: Likelihoods
    noise: float
    """l γ_A."""
    cloud: InputTransform
    table: Array
    """The training rows."""
    rows: Indices
    """Those that have labels."""
    y: Array
    """Their labels in the user's units, with NaN for a gap. Classes are ± their weight."""
    coef: Array = field(default_factory=lambda: np.empty(0))
    """By draw, labelled row and output."""
    deviations: Array = field(default_factory=lambda: np.empty(0))
    """For classes, each draw's usual deviation of a new row's latent value, with its noise."""
    site_noises: Array = field(default_factory=lambda: np.empty(0))
    """For classes, the noise of each Gaussian label that stands in for one, by draw and row."""
    added: int = 0
    """So many of the last rows came after the fit. They change no warp."""
    measures: Measures = PLAIN
    """How the labels were measured."""
    limit_noises: Array = field(default_factory=lambda: np.empty(0))
    """What its site adds to the noise of a censored label, in the shape of `coef`."""
    bounds: Array = field(default_factory=lambda: np.empty(0))
    """If labels are censored at their bounds, a row of the lower and a row of the upper ones."""

    def solved(self) -> tuple["Mixture", list[list[Solve]]]:
        """With its coefficients, and with each draw's solve on each set of related outputs."""
        mixture = replace(
            self,
            coef=np.zeros((self.n_draws, *self.y.shape)),
            deviations=np.zeros(self.n_draws),
            site_noises=np.zeros((self.n_draws, len(self.y))),
        )
        if self.measures.sides is not None:
            mixture = replace(mixture, limit_noises=np.zeros(mixture.coef.shape))
        return mixture, [block.solve() for block in steps(mixture._blocks, "Solving")]

    def with_labels(self, table: Array, y: Array, groups: Indices | None = None) -> "Mixture":
        """With these labels too, at the rows by which this table is longer. It is not solved."""
        rows = np.append(self.rows, np.arange(len(self.table), len(table)))
        measures = self.measures.followed_by(len(y), groups)
        labels = np.vstack([self.y, y])
        return replace(self, table=table, rows=rows, y=labels, added=len(y), measures=measures)

    def __call__(self, x: Array, groups: Indices | None = None) -> Array:
        """The mean label of each output, or the classes' decisions. No label gives 0.

        `groups` has each row's number among those of the labels, or −1 for a new one.
        """
        return self._by_block(x, groups, lambda block, *rows: block.predict(*rows))

    def scores(self, x: Array) -> Array:
        """The draws' mean function, in spreads of each output's warped labels."""
        return self._by_block(x, None, _Numbers.scores)

    def sharpness(self, x: Array, groups: Indices | None = None) -> Array:
        """What multiplies each row's decisions: above 1 near the labels, and below far off."""
        return self._by_block(x, groups, _Classes.sharpness)

    def _by_block(self, x: Array, groups: Indices | None, values: Callable[..., Array]) -> Array:
        groups = _or_new(groups, x)
        outputs = np.zeros((len(x), self.y.shape[1]))
        width = max(len(self.rows), x.shape[1], self.n_draws * self.y.shape[1])
        for part in blocks(len(x), 4 * width, "Predicting"):
            for block in self._blocks:
                outputs[part, block.outputs] = values(block, x[part], groups[part])
        return outputs

    def predictive(self, x: Array, groups: Indices | None = None) -> list[Predictive | None]:
        """The distribution of a new label at these rows, for each output that has labels."""
        each: list[Predictive | None] = [None] * self.y.shape[1]
        for block in self._blocks:
            assert isinstance(block, _Numbers)
            of_block = block.predictive(x, _or_new(groups, x))
            for output, predictive in zip(block.outputs, of_block, strict=True):
                each[output] = predictive
        return each

    def left_out_levels(self) -> Array:
        """For each label, the least level whose interval holds it when only it is hidden."""
        levels = np.full(self.y.shape, np.nan)
        for block in self._blocks:
            assert isinstance(block, _Numbers)
            block.fill_left_out_levels(levels)
        return levels

    def group_shares(self) -> Array:
        """The share of each output's variance that lies between groups, after the warp."""
        shares = np.full(self.y.shape[1], np.nan)
        for block in self._blocks:
            shares[block.outputs] = block.group_shares()
        return shares

    @cached_property
    def n_draws(self) -> int:
        counts = {k.n_draws for k in self.likelihoods if k and k.n_draws}
        counts.update(*(draw_counts(term.kernel) for term in self.kernel.terms if term.kernel))
        if len(counts) != 1:
            raise InputError(
                "likelihood: it needs the kernel that it was learnt with. Set it to 'auto' or None."
            )
        return counts.pop()

    @cached_property
    def _blocks(self) -> list["_Block"]:
        if is_probit(self.likelihoods):
            return [_Classes(self, np.arange(self.y.shape[1]))]
        groups = connected_components(self.kernel.links())[1]
        groups[[likelihood is None for likelihood in self.likelihoods]] = -1
        groups[np.isnan(self.y[: len(self.y) - self.added]).all(axis=0)] = -1
        return [_Numbers(self, np.flatnonzero(groups == g)) for g in np.unique(groups[groups >= 0])]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_blocks"}


def _or_new(groups: Indices | None, x: Array) -> Indices:
    return np.full(len(x), -1) if groups is None else groups


class _Block(ABC):
    """Outputs that are solved together, with the rows that have a label of any of them."""

    def __init__(self, mixture: Mixture, outputs: Indices) -> None:
        self.outputs = outputs
        self._mixture = mixture
        self._rows = np.flatnonzero(~np.isnan(mixture.y[:, outputs]).all(axis=1))
        self._points = mixture.table[mixture.rows[self._rows]]
        self._y = mixture.y[np.ix_(self._rows, outputs)]
        self._measures = mixture.measures.take(self._rows, outputs)
        self._terms: list[tuple[KernelDraws | GroupDraws, Array]] = []
        self._shared_noise = np.zeros((len(outputs),) * 2)
        """The covariance of the noise among labels with equal inputs."""
        for term in mixture.kernel.terms:
            assert isinstance(term, ScalarTerm)
            picks = 1.0 * (outputs[:, None] == term.outputs)
            coupling = picks @ term.coupling @ picks.T
            if term.is_noise:
                self._shared_noise += coupling * term.kernel.diagonal(self._points[:1])
            elif coupling.any():
                draws = KernelDraws(term.kernel, self._points, mixture.n_draws)
                self._terms.append((draws, coupling))
        self._group_terms = list(self._of_groups())
        self._terms += self._group_terms

    def _of_groups(self) -> Iterator[tuple[GroupDraws, Array]]:
        """A term for each target, or one that all classes share."""
        mixture = self._mixture
        groups = self._measures.groups
        owners = self.outputs % len(mixture.likelihoods)
        for owner in np.unique(owners).tolist():
            likelihood = mixture.likelihoods[owner]
            if likelihood and groups is not None:
                amplitude = likelihood.amplitude if isinstance(likelihood, Normal) else 1.0
                draws = GroupDraws(likelihood, mixture.cloud, self._points, groups)
                yield draws, np.diag(amplitude * (owners == owner))

    def group_shares(self) -> Array:
        """The variance between groups, beside that and the function's and the noise's."""
        between = self._between(self._points).mean(axis=(0, 1))
        function = self._latent(self._points, _or_new(None, self._points)).var(axis=1).mean(axis=0)
        return np.asarray(between / (between + function + self._usual_noise()))

    def _between(self, x: Array) -> Array:
        """The variance that a new group adds, by draw, row and output."""
        each = (draws.between(x)[:, :, None] * b.diagonal() for draws, b in self._group_terms)
        return sum(each, np.zeros((self._mixture.n_draws, len(x), len(self.outputs))))

    def _usual_noise(self) -> Array | float:
        """The variance of a new label about the function, which has the median weight."""
        return self._mixture.noise / self._measures.median_weight

    @abstractmethod
    def solve(self) -> list[Solve]:
        """Fill in its part of the mixture's tables."""

    @abstractmethod
    def predict(self, x: Array, groups: Indices) -> Array: ...

    @abstractmethod
    def _systems(self) -> Iterator[tuple[Array, Array]]:
        """Each draw's Gram matrix of the labels, and their noise."""

    @cached_property
    def _roots(self) -> list[Array]:
        """For each draw, R with R Rᵀ = C⁻¹."""
        return [Cholesky(gram, noise).root for gram, noise in self._systems()]

    def _latent(self, x: Array, groups: Indices) -> Array:
        """Each draw's function, by draw, row and output."""
        return np.asarray(sum(expansion(x, groups) for expansion in self._expansions))

    @cached_property
    def _coef(self) -> Array:
        return self._mixture.coef[:, self._rows[:, None], self.outputs]

    @cached_property
    def _expansions(self) -> list[Callable[..., Array]]:
        return [draws.expansion(self._coef @ coupling) for draws, coupling in self._terms]

    def _require_memory(self, labels: int) -> None:
        what = f"Averaging over the kernel with {labels:,} labels"
        require_memory(MATRICES * labels**2, what, "Set likelihood to None.")


class _Classes(_Block):
    def solve(self) -> list[Solve]:
        self._require_memory(len(self._y))
        mixture = self._mixture
        signs = np.sign(self._y)
        each = fitted_sites(
            self._grams(), signs, self._points, mixture.cloud, mixture.noise, self._measures
        )
        solves = []
        for draw, (gram, y, noise, deviation) in enumerate(each):
            solves.append(Solve.of(gram, noise, y, mixture.noise))
            mixture.coef[draw, self._rows] = solves[-1].coef
            mixture.deviations[draw] = deviation
            mixture.site_noises[draw, self._rows] = noise
        return solves

    def predict(self, x: Array, groups: Indices) -> Array:
        """Decisions whose softmax is the probabilities. With two classes it is of ± the one.

        All rows get the usual deviation here, since their own is dear and only sharpens these.
        """
        margins = self._latent(x, groups) / self._mixture.deviations[:, None, None]
        odds = logsumexp(log_ndtr(margins), axis=0) - logsumexp(log_ndtr(-margins), axis=0)
        y = self._y
        if y.shape[1] == 1:
            odds = np.hstack([-odds, odds])
            y = np.hstack([-y, y])
        shares = (np.sum(y > 0, axis=0) + 0.5) / (len(y) + y.shape[1] / 2)
        # Evidence for one class against the rest is partly also the evidence against the others.
        # With K even classes, (K − 1) / K of it is its own, and never less than half.
        evidence = max(1 - shares @ shares, 0.5) * (odds - logit(shares))
        class_weights = np.where((y > 0).any(axis=0), y.max(axis=0), 1)
        logs = evidence + np.log(shares * class_weights)
        if len(self.outputs) == 1:
            return np.asarray(np.diff(logs) / 2)
        return np.asarray(logs - logsumexp(logs, axis=1, keepdims=True) + np.log(2))

    def sharpness(self, x: Array, groups: Indices) -> Array:
        """The usual deviation of a latent value over each row's own."""
        variances = reduce(add, (draws.diagonals(x) for draws, _ in self._terms))
        crosses = _summed(draws.matrices(x, groups) for draws, _ in self._terms)
        for variance, cross, root in zip(variances, crosses, self._roots, strict=True):
            explained = times_upper(cross, root)
            variance -= np.vecdot(explained, explained)
        own = self._usual_noise() + np.maximum(variances, 0).mean(axis=0)
        return np.asarray(np.sqrt(np.mean(self._mixture.deviations**2) / own[:, None]))

    def _systems(self) -> Iterator[tuple[Array, Array]]:
        return zip(self._grams(), self._mixture.site_noises[:, self._rows], strict=True)

    def _grams(self) -> Iterator[Array]:
        return _summed(draws.grams() for draws, _ in self._terms)


def _summed(terms: Iterable[Iterator[Array]]) -> Iterator[Array]:
    """Each draw's sum of the terms' matrices."""
    return (reduce(add, matrices) for matrices in zip(*terms, strict=True))


class _Numbers(_Block):
    def __init__(self, mixture: Mixture, outputs: Indices) -> None:
        super().__init__(mixture, outputs)
        normals = [mixture.likelihoods[output] for output in outputs.tolist()]
        self._normals = [normal for normal in normals if isinstance(normal, Normal)]
        fitted = slice(len(mixture.y) - mixture.added)
        measures = (mixture.measures.take(fitted, [output]) for output in outputs.tolist())
        self._warps = list(map(Normal.warp, self._normals, mixture.y[fitted, outputs].T, measures))
        self._spreads = np.sqrt([normal.amplitude for normal in self._normals])
        self._cells = np.nonzero(~np.isnan(self._y))
        self._median_weight = self._measures.median_weight

    def solve(self) -> list[Solve]:
        rows, outputs = self._cells
        coef = self._mixture.coef
        base = self._mixture.noise
        warped = np.stack([warp(y) for warp, y in zip(self._warps, self._y.T, strict=True)], 2)
        sides = self._measures.cells(rows, outputs).sides
        sites = None if sides is None else LimitSites(sides)
        solves = []
        for draw, (gram, noise) in enumerate(self._systems()):
            cells = draw, self._rows[rows], self.outputs[outputs]
            y = warped[draw, rows, outputs, None]
            total = noise
            if sites:
                y, total = sites.settle(gram, y, noise)
                self._mixture.limit_noises[cells] = total - noise
            solves.append(Solve.of(gram, total, y, base))
            coef[cells] = solves[-1].coef[:, 0]
        return solves

    def predict(self, x: Array, groups: Indices) -> Array:
        means = self._latent(x, groups)
        scales = self._noise_scales(x)
        if self._shared_noise.any():  # a row's noise informs its gaps, but is no part of its labels
            same, known = self._twins(x)
            means += ~known * scales * (same @ (self._coef * self._scales) @ self._shared_noise)
        return self._expected(x, groups, means, scales)

    def scores(self, x: Array, groups: Indices) -> Array:
        return np.asarray(self._latent(x, groups).mean(axis=0) / self._spreads)

    def _expected(self, x: Array, groups: Indices, means: Array, scales: Array) -> Array:
        """The mean label, from each draw's means at these rows and the scales of its noise."""
        covariance = self._shared_noise + self._mixture.noise * np.eye(len(self.outputs))
        noises = np.tile(covariance.diagonal(), (len(x), 1))
        if self._shared_noise.any():
            known = self._twins(x)[1]
            patterns = tied_rows(known.astype(np.intp))
            for pattern, row in zip(*np.unique(patterns, return_index=True), strict=True):
                given = covariance[known[row]]
                explained = np.sum(given * np.linalg.solve(given[:, known[row]], given), axis=0)
                noises[patterns == pattern] -= explained * ~known[row]
        noises = noises * scales**2
        if self._measures.groups is not None:
            noises += ~np.isin(groups, self._measures.groups)[:, None] * self._between(x)
        bounds = self._mixture.bounds
        columns = [
            expected_label(
                warp, means[..., t], noises[..., t], bounds[:, output] if bounds.size else None
            )
            for t, (warp, output) in enumerate(zip(self._warps, self.outputs, strict=True))
        ]
        return np.column_stack(columns)

    def predictive(self, x: Array, groups: Indices) -> list[Predictive]:
        means = np.empty((self._mixture.n_draws, len(x), len(self.outputs)))
        variances = np.empty(means.shape)
        expected = np.empty(means.shape[1:])
        for part in blocks(
            len(x), max(len(self._cells[0]), x.shape[1]), "Computing variances", 1024
        ):
            scales = self._noise_scales(x[part])
            means[:, part], variances[:, part] = self._moments(x[part], groups[part], scales)
            expected[part] = self._expected(x[part], groups[part], means[:, part], scales)
        deviations = np.sqrt(variances + self._usual_errors()[:, None])
        return [
            Predictive(warp, means[..., t], deviations[..., t], expected[:, t], self._spreads[t])
            for t, warp in enumerate(self._warps)
        ]

    def fill_left_out_levels(self, levels: Array) -> None:
        rows, outputs = self._cells
        precisions = np.array([np.vecdot(root, root) for root in self._roots])
        scores = self._coef[:, rows, outputs] / np.sqrt(precisions)
        below = np.exp(log_ndtr(scores)).mean(axis=0)
        sides = self._measures.cells(rows, outputs).sides
        if sides is not None:
            below[sides[:, 0] != 0] = np.nan
        levels[self._rows[rows], self.outputs[outputs]] = np.abs(2 * below - 1)

    @cached_property
    def _errors(self) -> Array:
        """The variance of each label's known error after the warp, by draw, row and output."""
        shape = self._mixture.n_draws, *self._y.shape
        if self._measures.errors is None:
            return np.broadcast_to(0.0, shape)
        slopes = [warp.slope(y) for warp, y in zip(self._warps, self._y.T, strict=True)]
        return np.asarray((np.stack(slopes, axis=2) * self._measures.errors) ** 2)

    def _usual_errors(self) -> Array:
        """That of a new label, which is measured like the median one, by draw and output."""
        errors = self._errors[:, :1] if self._measures.errors is None else self._errors
        return np.asarray(np.nanmedian(errors, axis=1))

    def _usual_noise(self) -> Array:
        variances = self._shared_noise.diagonal() + self._mixture.noise
        relative = np.mean(self._noise_scales(self._points) ** 2, axis=(0, 1))
        return np.asarray(variances * relative + self._usual_errors().mean(axis=0))

    def _noise_scales(self, x: Array, weights: Array | None = None) -> Array:
        """What multiplies the noise's standard deviation, by draw, row and output.

        Without `weights`, the rows have the median one.
        """
        each = [normal.relative_noise(x, self._mixture.cloud) for normal in self._normals]
        return np.sqrt(
            np.stack(each, axis=2) / (self._median_weight if weights is None else weights)
        )

    @cached_property
    def _scales(self) -> Array:
        return self._noise_scales(self._points, self._measures.weights)

    def _on_cells(self, matrix: Array, loads: Array) -> Array:
        """A matrix against the labelled rows as one against their cells, with a load for each."""
        rows, outputs = self._cells
        return np.asarray((matrix if len(loads) == 1 else matrix[:, rows]) * loads[outputs])

    def _systems(self) -> Iterator[tuple[Array, Array]]:
        rows, outputs = self._cells
        self._require_memory(len(rows))
        sites = tied_rows(self._points)
        grams = zip(*(draws.grams() for draws, _ in self._terms), strict=True)
        limit_noises = self._mixture.limit_noises
        for draw, (scales, matrices) in enumerate(zip(self._scales, grams, strict=True)):
            gram = np.zeros((len(rows), len(rows)))
            for output in range(len(self.outputs)):
                cells = outputs == output
                at = rows[cells]
                parts = zip(matrices, self._terms, strict=True)
                loaded = (
                    self._on_cells(k[at], b[output]) for k, (_, b) in parts if b[output].any()
                )
                gram[cells] = sum(loaded)
                if self._shared_noise.any():
                    same = (sites[at, None] == sites) * scales[at, output, None]
                    shared = self._on_cells(same, self._shared_noise[output])
                    gram[cells] += shared * scales[rows, outputs]
            noise = self._mixture.noise * scales[rows, outputs] ** 2
            noise += self._errors[draw, rows, outputs]
            if limit_noises.size:
                noise += limit_noises[draw, self._rows[rows], self.outputs[outputs]]
            yield gram, noise

    def _twins(self, x: Array) -> tuple[Array, Mask]:
        """The labelled rows with the inputs of each of these, and the outputs that those have."""
        sites = tied_rows(np.vstack([x, self._points]))
        same = 1.0 * (sites[: len(x), None] == sites[len(x) :])
        return same, same @ ~np.isnan(self._y) > 0

    def _moments(self, x: Array, groups: Indices, scales: Array) -> tuple[Array, Array]:
        """Each draw's mean and variance of a new label."""
        rows, outputs = self._cells
        coef = self._coef[:, rows, outputs]
        means = np.empty(scales.shape)
        variances = scales**2 * self._shared_noise.diagonal()
        variances += sum(draws.diagonals(x)[:, :, None] * b.diagonal() for draws, b in self._terms)
        twins = self._twins(x) if self._shared_noise.any() else None
        crosses = zip(*(draws.matrices(x, groups) for draws, _ in self._terms), strict=True)
        for draw, matrices in enumerate(crosses):
            for output in range(len(self.outputs)):
                parts = zip(matrices, self._terms, strict=True)
                cross = sum(self._on_cells(k, b[output]) for k, (_, b) in parts if b[output].any())
                if twins:
                    same = twins[0] * (~twins[1] * scales[draw])[:, output, None]
                    shared = self._on_cells(same, self._shared_noise[output])
                    cross += shared * self._scales[draw, rows, outputs]
                means[draw, :, output] = cross @ coef[draw]
                explained = times_upper(np.asarray(cross), self._roots[draw])
                variances[draw, :, output] -= np.vecdot(explained, explained)
        return means, np.maximum(variances, 0) + self._mixture.noise * scales**2
