"""The source keeps the rules of docs/library.md that no import check can see."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import lmv.estimators
from lmv.kernels import Kernel
from lmv.linalg.grams import Gram, Inverse
from lmv.losses import Loss

PACKAGE = Path(lmv.__file__).parent
TREES = {
    ".".join(("lmv", *path.relative_to(PACKAGE).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
}
NODES = [node for tree in TREES.values() for node in ast.walk(tree)]


def test_a_class_name_means_one_thing():
    names = Counter(node.name for node in NODES if isinstance(node, ast.ClassDef))
    assert len(names) > 100
    assert not [name for name, count in names.items() if count > 1]


def kinds_of(cls):
    return {name for sub in cls.__subclasses__() for name in (sub.__name__, *kinds_of(sub))}


def test_nothing_asks_for_the_class_of_a_loss_a_kernel_or_a_gram():
    concrete = set().union(*map(kinds_of, (Loss, Kernel, Gram, Inverse)))
    assert {"Huber", "OnRows", "Kronecker"} <= concrete
    calls = [node for node in NODES if isinstance(node, ast.Call)]
    asked = {
        name.id
        for call in calls
        if getattr(call.func, "id", None) in ("isinstance", "issubclass")
        for name in ast.walk(call.args[1])
        if isinstance(name, ast.Name)
    }
    assert "Loss" in asked
    assert not asked & concrete


def imported_modules(tree, modules):
    """Those of any import, also inside a function or for type checkers alone."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module


def test_no_files_import_each_other_in_a_circle():
    # A class that is pickled as code, for a worker, imports from the file that defines it.
    imports = {name: set(imported_modules(tree, TREES)) - {name} for name, tree in TREES.items()}
    assert "lmv.fitting.fit" in imports["lmv.estimators.base"]
    TopologicalSorter(imports).prepare()  # raises a CycleError that names the circle
