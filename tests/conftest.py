import json
import re
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits


def pytest_collection_modifyitems(items):
    """The longest test goes first, or it would run on alone at the end."""
    items.sort(key=lambda item: "the_shipped_studies" not in item.name)


@pytest.fixture(scope="session")
def cases():
    """Reads a file of reference problems from tests/cases by its stem."""
    return lambda name: json.loads((Path(__file__).parent / "cases" / f"{name}.json").read_text())


@pytest.fixture(scope="session")
def blocks():
    """Reads the code blocks of one language from a page of docs/."""

    def read(page, language):
        text = (Path(__file__).parents[1] / "docs" / f"{page}.md").read_text()
        return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)

    return read


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Tests run side by side, and BLAS threads would fight over the cores."""
    with threadpool_limits(1):
        yield
