"""The duality gap of a fit when a centre may stand anywhere in the kernel's domain."""

from lmv.banach.interpolation import interpolation_bound
from lmv.banach.problem import Fit, Problem
from lmv.banach.supremum import supremum


def domain_gap(problem: Problem, fit: Fit) -> tuple[float, bool]:
    """The gap with the B^# norm of g for its maximum at the points, and whether it is exact.

    An exact gap bounds what any function of B could gain. A sampled one bounds nothing.
    """
    space, design = problem.space, problem.design
    top = supremum(space.kernel, design.points, space.unmix(design.collect(fit.dual)), space.q)
    if fit.alpha:
        bound = problem.bound(fit.dual, top.value, fit.alpha)
    else:
        bound = interpolation_bound(problem, fit.dual, top.value)
    return fit.objective - min(bound, fit.lower_bound), top.exact
