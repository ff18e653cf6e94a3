"""The posterior of related numbers under each draw, on their warped labels."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr

from lmv.arrays import Array, Indices, Mask
from lmv.gp.blocks.base import OutputBlock, Solve
from lmv.gp.blocks.tables import MixtureTables
from lmv.gp.labels import Normal
from lmv.gp.predictive import Predictive, expected_label
from lmv.gp.sites import LimitSites
from lmv.linalg.threads import for_blocks
from lmv.linalg.triangles import times_upper
from lmv.validation import tied_rows


class NumberBlock(OutputBlock):
    def __init__(self, mixture: MixtureTables, outputs: Indices) -> None:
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

        def fill(part: slice) -> None:
            scales = self._noise_scales(x[part])
            means[:, part], variances[:, part] = self._moments(x[part], groups[part], scales)
            expected[part] = self._expected(x[part], groups[part], means[:, part], scales)

        width = max(len(self._cells[0]), x.shape[1])
        for_blocks(fill, len(x), 4 * width, "Computing variances", 1024)
        deviations = np.sqrt(variances + self._usual_errors()[:, None])
        return [
            Predictive(warp, means[..., t], deviations[..., t], expected[:, t], self._spreads[t])
            for t, warp in enumerate(self._warps)
        ]

    def covariances(self, x: Array, groups: Indices, output: int) -> Array:
        """Of the function of the block's `output` between these rows, by draw."""
        groups = np.where(groups < 0, -1 - np.arange(len(x)), groups)  # each new one is its own
        covariances = np.zeros((self._mixture.n_draws, len(x), len(x)))
        terms = [(draws, b[output]) for draws, b in self._terms if b[output].any()]
        for draws, loads in terms:
            for covariance, gram in zip(covariances, draws.on(x, groups).grams(), strict=True):
                covariance += loads[output] * gram
        crosses = zip(*(draws.matrices(x, groups) for draws, _ in terms), strict=True)
        for covariance, matrices, root in zip(covariances, crosses, self._roots, strict=True):
            cross = sum(map(self._on_cells, matrices, (loads for _, loads in terms)))
            explained = times_upper(np.asarray(cross), root)
            covariance -= explained @ explained.T
        return covariances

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
