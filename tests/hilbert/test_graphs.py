import numpy as np
import pytest
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from lmv import Graph, InputError
from lmv.hilbert.graphs import SMOOTH, TIGHT, as_graph
from lmv.hilbert.laplacians import laplacians
from lmv.hilbert.sample import Sample
from lmv.linalg import neighbors


def cloud(columns=3, rows=40):
    points = np.random.default_rng(0).normal(size=(rows, columns))
    return points, cdist(points, points, "sqeuclidean")


def knn_mask(squares, count):
    reach = np.sort(squares, axis=1)[:, [count]]
    return (squares <= reach) & (squares > 0), reach


@pytest.mark.parametrize("columns", [3, 30])
def test_the_default_graphs_follow_their_formulas(columns):
    points, squares = cloud(columns)
    near, reach = knn_mask(squares, 5)
    weights = near * np.exp(-4 * squares / reach)
    expected = csgraph.laplacian((weights + weights.T) / 2, normed=True)
    np.testing.assert_allclose(SMOOTH.laplacian(points).toarray(), expected @ expected, atol=1e-12)

    near, _ = knn_mask(squares, 3)
    weights = near * np.exp(-squares / squares[near].mean())
    expected = csgraph.laplacian(np.maximum(weights, weights.T), normed=True)
    np.testing.assert_allclose(TIGHT.laplacian(points).toarray(), expected, atol=1e-12)


@pytest.mark.parametrize("radius", [1.0, None])
def test_a_fixed_width_gives_the_weights_of_the_paper(radius):
    points, squares = cloud()
    graph = Graph("radius" if radius else "full", radius=radius, width=0.7, normalized=False)
    weights = np.exp(-squares / (2 * 0.7**2)) * (squares <= (radius or np.inf) ** 2)
    np.testing.assert_allclose(
        graph.laplacian(points).toarray(), np.diag(weights.sum(axis=1)) - weights, atol=1e-12
    )


@pytest.mark.parametrize(
    "graph", [SMOOTH, TIGHT, Graph("full", width="flat"), Graph("radius", radius=1e-3)]
)
@pytest.mark.parametrize("rows", [[0], [0, 1], [0] * 9, [0] * 9 + [1, 2, 3, 3]])
def test_few_repeated_and_isolated_rows_give_a_semidefinite_laplacian(graph, rows):
    points = cloud()[0][rows]
    laplacian = graph.laplacian(points).toarray()
    assert not graph.weights(points).diagonal().any()
    np.testing.assert_allclose(laplacian, laplacian.T, atol=1e-14)
    assert abs(np.linalg.eigvalsh(laplacian)[0]) < 1e-12


def test_plain_data_make_a_graph():
    assert as_graph({"kind": "radius", "radius": 2}) == Graph("radius", radius=2)
    assert as_graph("full") == Graph("full")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"neighbours": 3}, "Did you mean 'neighbors'"),
        ({"neighbors": 0}, "neighbors: 0"),
        ({"radius": 1}, "both or neither"),
        ("radius", "both or neither"),
        (3, "no mapping. Give the keys kind"),
    ],
)
def test_a_bad_graph_is_refused(spec, message):
    with pytest.raises(InputError, match=message):
        as_graph(spec)


def test_a_graph_too_large_is_refused(monkeypatch):
    monkeypatch.setenv("LMV_MEMORY_GB", "0.001")
    with pytest.raises(InputError, match="knn graph"):
        Graph("full").laplacian(cloud(rows=200)[0])


@pytest.mark.parametrize("columns", [5, 40])
def test_an_approximate_search_states_its_recall(columns, monkeypatch):
    monkeypatch.setattr(neighbors, "EXACT_ROWS", 100)
    monkeypatch.setattr(neighbors, "EXACT_WIDE_ROWS", 100)
    points, squares = cloud(columns, rows=800)
    tails = np.arange(0, 800, 2)
    near = knn_mask(squares, 6)[0]
    exact, rough = (neighbors.nearest(points, tails, 6, flag) for flag in (False, True))
    assert exact.recall == 1
    assert near[exact.tails, exact.heads].all()
    np.testing.assert_allclose(rough.squares, squares[rough.tails, rough.heads])
    assert 0.3 < rough.recall < 1
    assert rough.recall == pytest.approx(near[rough.tails, rough.heads].mean(), abs=0.03)


def test_a_row_that_lacks_a_view_finds_neighbours_by_the_views_it_has():
    first = np.array([[0.0], [1.0], [1.1], [-1.5]])
    second = np.array([[0.0], [np.nan], [9.0], [0.1]])
    sample = Sample([first, second], np.ones(2), np.zeros(4, int))
    graph = Graph(neighbors=1, width="flat", normalized=False)
    adjacent = [
        -laplacian.matrix.toarray() > 0
        for laplacian in laplacians(sample, np.arange(4), (graph, graph), False)
    ]
    # Row 1 looks among all rows, and the others only among those that have both views.
    assert np.argwhere(np.triu(adjacent[0])).tolist() == [[0, 2], [0, 3], [1, 2]]
    assert np.argwhere(np.triu(adjacent[1])).tolist() == [[0, 1], [0, 2]]
