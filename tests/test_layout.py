"""The source keeps the rules of docs/library.md that no import check can see."""

import ast
from collections import Counter
from pathlib import Path

import lmv
from lmv.kernels.base import KERNELS
from lmv.losses import LOSSES

NODES = [
    node
    for path in Path(lmv.__file__).parent.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text()))
]


def test_a_class_name_means_one_thing():
    names = Counter(node.name for node in NODES if isinstance(node, ast.ClassDef))
    assert len(names) > 100
    assert not [name for name, count in names.items() if count > 1]


def test_nothing_asks_for_the_class_of_a_loss_or_a_kernel():
    concrete = {cls.__name__ for family in (LOSSES, KERNELS) for cls in family.types.values()}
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
