"""The manual's examples run, its links lead somewhere, and its references are complete."""

import dataclasses
import re
from pathlib import Path

import pytest

import lmv
from docs import reference
from lmv.estimators.base import MODELS, checked_spec
from lmv.kernels.base import KERNELS
from lmv.losses import LOSSES
from lmv.pipeline.data.estimators import ModelBuilder
from lmv.pipeline.run.cluster.config import ClusterConfig, Listening, Tls
from lmv.pipeline.store.variables import OF_METHODS, OF_SETTINGS, OF_SPLITS, of_winners
from lmv.pipeline.study import schema
from lmv.pipeline.study.documents import parse_yaml
from lmv.pipeline.study.generators import GENERATORS
from lmv.pipeline.study.settings import Study
from lmv.pipeline.study.sweep import Range
from lmv.pipeline.tables import Format
from lmv.specs import keys_of

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))
NEED_A_STORE = {"store", "examples", "experiments"}  # tests/pipeline/test_manual.py runs these


def keys(*sections):
    return {key for section in sections for key in keys_of(section)}


@pytest.mark.parametrize("page", [p.stem for p in PAGES if p.stem not in NEED_A_STORE])
def test_python_examples_run(page, blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(block, names)


def test_yaml_examples_fit_their_schemas(blocks):
    for block in blocks("study-file", "yaml"):
        kind = ModelBuilder(Study(parse_yaml(block)))
        checked_spec(kind.build(kind.study.setting(0)))
    for block in blocks("clusters", "yaml"):
        ClusterConfig.read(parse_yaml(block))


def test_the_reference_is_what_the_docstrings_say():
    assert reference.PAGE.read_text() == reference.page(), "Run `python docs/reference.py`."


REFERENCES = {
    "study-file": keys(
        schema.StudyFile, schema.Data, schema.HeldBack, schema.LabelBudget, schema.Folding, Range
    )
    - keys(Format)
    | {*MODELS.types, *GENERATORS.types}
    | {field.name for cls in GENERATORS.types.values() for field in dataclasses.fields(cls)},
    "data-files": keys(Format),
    "clusters": keys(ClusterConfig, Listening, Tls),
    "store": {*OF_SETTINGS, *of_winners(classes=False), *of_winners(classes=True)},
    "experiments": {*OF_METHODS, *OF_SPLITS},
    "library": set(lmv.__all__) - {"InputError", "kernels", "losses"},
    "models": {cls.__name__ for cls in MODELS.types.values()} - {"ToyRegressor"},
    "multiview": keys(lmv.Graph),
    "kernels": set(KERNELS.types) - {"auto", "product"},
    "solver": set(LOSSES.types),
}


@pytest.mark.parametrize("page", REFERENCES)
def test_references_name_every_key(page):
    text = (ROOT / f"docs/{page}.md").read_text()
    assert not {key for key in REFERENCES[page] if not re.search(rf"`{key}[`:=]", text)}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "README.md", ROOT / "config/README.md"], ids=lambda p: p.name
)
def test_links_and_named_files_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
    for path in re.findall(r"`((?:lmv|tests|workflow)/[\w/.-]+)", text):
        assert (ROOT / path).exists(), path


def test_the_readme_leads_to_every_page():
    text = (ROOT / "README.md").read_text()
    assert not [page.name for page in PAGES if f"(docs/{page.name}" not in text]


def test_the_papers_page_names_files_that_exist():
    paths = re.findall(r"`((?!tests/)[\w/]+\.py)`", (ROOT / "docs/papers.md").read_text())
    assert paths
    assert not [path for path in paths if not (ROOT / "lmv" / path).exists()]
