import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from lmv.kernels.radial import median_distance, squared_distances


def test_wide_rows_keep_small_distances_beside_large_ones():
    rng = np.random.default_rng(0)
    x = 1e3 * rng.normal(size=(5, 40)).repeat(60, axis=0) + 1e-4 * rng.normal(size=(300, 40))
    np.testing.assert_allclose(squared_distances(x, x[::2]), cdist(x, x[::2]) ** 2, rtol=1e-11)


@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (4, 30), (600, 3), (602, 30)])
def test_the_median_skips_repeated_rows(shape):
    points = np.random.default_rng(0).normal(size=shape)
    for rows in (points, np.vstack([points, points[:1]])):
        distances = pdist(rows)
        assert median_distance(rows) == pytest.approx(np.median(distances[distances > 0]))
    assert median_distance(np.zeros(shape)) == 1
