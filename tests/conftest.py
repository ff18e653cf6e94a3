import gc
import json
import os
import re
import sys
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

# uv installs no bytecode, so each of the many processes would compile the libraries again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Tests run side by side, and the BLAS threads of their commands would fight over the cores.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_collection_modifyitems(items):
    """The longest test goes first, or it would run on alone at the end."""
    items.sort(key=lambda item: "the_shipped_studies" not in item.name)
    gc.freeze()  # or every full collection would walk through the libraries and all the tests


@pytest.fixture(scope="session")
def cases():
    """Reads a file of reference problems from tests/cases by its stem."""
    return lambda name: json.loads((Path(__file__).parent / "cases" / f"{name}.json").read_text())


@pytest.fixture
def unlike_copies():
    """The check of scikit-learn's that a learnt kernel must fail, with the reason."""
    reason = "A copy of a row is no further evidence, and a row of weight 0 stays in as unlabelled."
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@pytest.fixture(scope="session")
def blocks():
    """Reads the code blocks of one language from a page of docs/."""

    def read(page, language):
        text = (Path(__file__).parents[1] / "docs" / f"{page}.md").read_text()
        return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)

    return read


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """A plugin may have loaded NumPy before the variables above were set."""
    with threadpool_limits(1):
        yield
