import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import lmv
from lmv.linalg.threads import for_blocks


@pytest.mark.parametrize("kernel", ["auto", "gaussian"])
def test_predictions_do_not_depend_on_the_number_of_threads(kernel):
    X = np.random.default_rng(0).uniform(size=(12_000, 2))
    y = np.where(np.arange(200) < 80, np.sin(5 * X[:200, 0]), np.nan)
    model = lmv.MultiviewRegressor(kernel=kernel).fit(X[:200], y)
    alone = [model.predict(X), *model.predict(X, return_std=True)]
    with threadpool_limits(2):
        assert_allclose([model.predict(X), *model.predict(X, return_std=True)], alone, atol=1e-9)


def test_an_error_in_a_block_reaches_the_caller_and_frees_the_threads():
    with threadpool_limits(2):
        before = threadpool_info()
        with pytest.raises(ZeroDivisionError):
            for_blocks(lambda part: 1 / (part.start - 3), 9, 2**20, "Dividing", 1)
        assert threadpool_info() == before
