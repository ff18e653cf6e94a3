"""The entries that several estimators' docstrings share, so that each is written once.

A docstring takes one in by a line that holds only its name in braces, such as `{loss}`.
"""

import inspect
import re

SHARED = {
    "views": """
views : list or None, default=None
    The columns of each view, by names, positions, a slice or a mask. None is one view.""",
    "kernel": """
kernel : str, dict, Kernel, OperatorKernel, callable or list, default="auto"
    A kernel of `lmv.kernels` for every view, or a list with one for each.""",
    "view_weights": """
view_weights : list of float or None, default=None
    A positive weight for each view. None weighs all alike.""",
    "loss": """
loss : str, dict or Loss, default="squared"
    Any loss of `lmv.losses`, or one of your own.""",
    "coupling": """
coupling : "auto", "correlation", array-like or None, default="auto"
    How the outputs are related: learnt, by the labels' correlation, by a positive semidefinite
    matrix, or not at all. A classifier learns no coupling.""",
    "likelihood": """
likelihood : "auto", list or None, default="auto"
    How labels scatter about the function. "auto" learns that with the kernel where it can, and
    predicts by the mixture of their draws. None takes one solve under the draws' mean kernel, on
    the labels as they are. `chosen_` gives the list.""",
    "bounds": """
bounds : "auto", (low, high) or None, default="auto"
    Predictions and intervals stay within them, and a label on one counts as censored there. An end
    is a number, None for an open one, or a list with either for each target. "auto" only keeps a
    target's predictions from 0 on, if none of its labels is negative.""",
    "groups": """
groups : array-like of shape (n_rows,), optional
    The group of each row, if the fit had groups. A known group gets its own level and trend, and
    any other the population's.""",
    "gamma_a": """
gamma_a : float or "auto", default="auto"
    γ_A > 0, the weight of the function's squared norm. More gives a smoother fit.""",
    "gamma_w": """
gamma_w : float or "auto", default="auto"
    γ_W ≥ 0, the weight of the function's roughness on a graph of all rows. With 0, no graph is
    used. If `graph` is "auto" too, "auto" is 0, and the unlabelled rows act through the kernel.""",
    "gamma_b": """
gamma_b : float, default=0
    γ_B, which pulls the views' functions together. It sums over all rows, so start near 1e-6.""",
    "graph": """
graph : str, dict, Graph, matrix, list or None, default="auto"
    The graph that γ_W weighs, or a list with one for each view.""",
    "neighbors": """
neighbors : int or None, default=None
    Replaces the graphs' number of neighbours.""",
    "standardize_targets": """
standardize_targets : bool, default=True
    Whether to centre and scale each output by its labels.""",
    "landmarks": """
landmarks : int, "auto" or None, default="auto"
    Expand the function on this many random rows, to save time and memory. 0 or None is exact, and
    so is "auto" until the table is large.""",
    "starts": """
starts : int, default=64
    How many starts a loss that is not convex is minimised from.""",
    "design": """
design : {"latin", "sobol", "random"}, default="latin"
    Whether the starts come from Latin hypercubes, from a Sobol' sequence or independently.""",
    "method": """
method : {"reduced", "cube"}, default="reduced"
    "cube" is the paper's Algorithm 1.""",
    "certify": """
certify : bool or dict, default=False
    Whether to prove the minimum of a loss that is not convex, by branch and bound. A dict gives a
    budget of `nodes`, `seconds` or both.""",
    "random_state": """
random_state : int, RandomState or None, default=None
    Seeds the draws of a learnt kernel, the starts and any landmarks. None is the seed 0.""",
    "attributes": """
transduction_ : ndarray
    The prediction for each training row.
chosen_ : dict
    What each "auto" became. `set_params(**model.chosen_)` repeats the fit.
solution_ : Solution
    The solver's result. A fit that did not converge also warns.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each column's share of how much the predictions move when columns are shuffled.
view_importances_ : ndarray of shape (n_views,)
    Those shares, added up by view.
unlabelled_share_ : float
    The share of the predictions' variance that comes from the graphs.
group_share_ : ndarray of shape (n_outputs,)
    The share of each output's variance that lies between groups. It is NaN without any.
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The names of those columns, if X was a data frame and they are all text.
name : str
    The model's `type` in a study file.""",
    "hilbert_attributes": """
gamma_a_ : float
    The γ_A in use.
gamma_w_ : float
    The γ_W in use.
landmarks_ : int
    The number of landmarks in use, which is 0 for an exact fit.
neighbor_recall_ : float
    The share of the true nearest neighbours that the graph found.""",
    "view_attributes": """
kernels_ : list of Kernel or OperatorKernel
    Each view's kernel, or the one kernel on all views.
coupling_ : ndarray of shape (n_outputs, n_outputs)
    The matrix that relates the outputs.
dual_coef_ : ndarray of shape (n_rows, n_kernels, n_outputs)
    The coefficients, in standardised units. For a mixture, those under its mean kernel.""",
    "region_attributes": """
outputs_ : list
    The names of the outputs, in the order of the predictions' columns.
components_ : list
    The names of the function's components, in order.
function_ : KernelExpansion
    The fitted function in standardised units, with its `kernel`, `centres`, `coef`, `norm()`,
    `inner(g)` and `section(cells, h)`. For a mixture, it is the one under its mean kernel.""",
    "X": """
X : array-like or data frame of shape (n_rows, n_features)
    The rows. A frame's columns are matched by name, and an empty cell is filled.""",
    "known": """
known : array-like or data frame of shape (n_rows, n_outputs), optional
    Targets that are known at these rows, with NaN for the others. They join the labels.""",
    "return_std": """
return_std : bool, default=False
    Whether to give standard deviations too.""",
    "level": """
level : float, default=0.9
    The probability that an interval holds a new label.""",
    "at": """
at : array-like of numbers or dates, optional
    The positions to predict at, one for each column of the result. The default is the grid.""",
    "sample_weight": """
sample_weight : array-like of shape (n_rows,), optional
    The weight of each row.""",
    "prediction": """
mean : ndarray
    The prediction, in the form of the fit's y. It is NaN for an output that no label informs.
std : ndarray
    With `return_std`, the standard deviation of a new label, noise included.""",
    "interval": """
lower, upper : ndarray
    The ends of the intervals, each in the form of the fit's y.""",
}

_PLACEHOLDER = re.compile(r"^\{(\w+)\}$", re.MULTILINE)


def fill_docstrings(cls: type) -> None:
    """Put the shared entries into the docstrings of a class and of the methods that it defines."""
    for owner in (cls, *filter(inspect.isfunction, vars(cls).values())):
        text = inspect.cleandoc(owner.__doc__ or "")
        filled = _PLACEHOLDER.sub(lambda line: SHARED.get(line[1], line[0]).lstrip(), text)
        if filled != text:
            owner.__doc__ = filled
