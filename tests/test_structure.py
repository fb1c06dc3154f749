"""Imports flow one way, and reach nothing private in scikit-learn."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "skhocc"


def imports():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield from ((path.relative_to(PACKAGE), f"{node.module}.{each.name}") for each in node.names)


def test_the_folders_import_each_other_without_a_cycle():
    graph = {}
    for path, name in imports():
        user, (package, used, *_) = path.parts[0].removesuffix(".py"), name.split(".")
        if package == "skhocc" and used != user:
            graph.setdefault(user, set()).add(used)
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("_runs") < order.index("_moments") < order.index("_inference")
    assert order.index("_inference") < order.index("_likelihood") < order.index("_model")
    assert order.index("_model") < order.index("_simulation") < order.index("_estimators")


def test_no_module_reads_another_objects_private_attributes():
    reads = [
        f"{path.name}: {ast.unparse(node)}"
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.startswith("__")
        and node.attr != "_replace"  # public, on a named tuple
        and ast.unparse(node.value) not in ("self", "cls", "super()")
    ]
    assert reads == []


def test_no_private_name_of_scikit_learn_is_imported():
    assert [name for _, name in imports() if name.startswith("sklearn") and "._" in name] == []
