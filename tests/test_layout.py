"""The source keeps the rules of docs/library.md that no import check can see."""

import ast
from collections import Counter
from pathlib import Path

import lmv.estimators
from lmv.kernels import Kernel
from lmv.linalg.grams import Gram, Inverse
from lmv.losses import Loss

NODES = [
    node
    for path in Path(lmv.__file__).parent.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text()))
]


def test_a_class_name_means_one_thing():
    names = Counter(node.name for node in NODES if isinstance(node, ast.ClassDef))
    assert len(names) > 100
    assert not [name for name, count in names.items() if count > 1]


def kinds_of(cls):
    return {name for own in cls.__subclasses__() for name in (own.__name__, *kinds_of(own))}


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
