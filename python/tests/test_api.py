"""api.json holds the released Python API. With TENON_RECORD=1, what is new is added to it,
provided that nothing in it was broken."""

import ast
import json
import os
from pathlib import Path

import pytest

import tenon

RECORD = Path(__file__).with_name("api.json")
PACKAGE = Path(tenon.__file__).parent


def parameters_of(function):
    """As in ["src", "*axis=-1"], where a star marks one that is passed by keyword only."""
    args = function.args
    defaults = [None] * (len(args.args) - len(args.defaults)) + args.defaults + args.kw_defaults
    names = [arg.arg for arg in args.args] + [f"*{arg.arg}" for arg in args.kwonlyargs]
    pairs = zip(names, defaults, strict=True)
    return [name if value is None else f"{name}={ast.unparse(value)}" for name, value in pairs]


def describe(node):
    """The entries for a function, or for a class with its fields and its public methods."""
    if isinstance(node, ast.FunctionDef):
        return {f"{node.name}()": parameters_of(node)}
    fields = [item.target.id for item in node.body if isinstance(item, ast.AnnAssign)]
    found = {node.name: [f"({ast.unparse(base)})" for base in node.bases] + fields}
    for item in node.body:
        if isinstance(item, ast.FunctionDef) and item.name[0] != "_":
            found[f"{node.name}.{item.name}()"] = parameters_of(item)
    return found


def api_of(package, prefix):
    """Read from the sources, since importing tenon.torch would need PyTorch."""
    paths = sorted([*package.glob("_*.py*"), *package.glob("_ops/*.py")])
    trees = [ast.parse(path.read_text()) for path in paths]
    lists = (node for tree in trees for node in tree.body if isinstance(node, ast.Assign))
    exports = (x.value for x in lists if ast.unparse(x.targets[0]) in ("__all__", "_EXPORTED"))
    found = {name: [] for names in exports for name in ast.literal_eval(names)}
    for node in (node for tree in trees for node in tree.body):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in found:
            found |= describe(node)
    return {prefix + name: x for name, x in found.items() if f"{name}()" not in found}


def is_compatible(name, released, now):
    if not name.endswith("()"):
        return now == released  # A longer tuple would not unpack.
    by_position = [item for item in released if item[0] != "*"]
    added = set(now) - set(released)
    kept = now[: len(by_position)] == by_position and set(released) <= set(now)
    return kept and all("=" in item for item in added)


@pytest.mark.parametrize(
    ("now", "compatible"),
    [
        (["a", "b=1", "d=0", "*e=0", "*c=2"], True),
        (["a", "b=1", "*c=2", "*e"], False),
        (["a", "d=0", "b=1", "*c=2"], False),
        (["a", "b=1", "*c=3"], False),
        (["a", "b=1"], False),
    ],
)
def test_only_optional_additions_are_compatible(now, compatible):
    assert is_compatible("f()", ["a", "b=1", "*c=2"], now) == compatible


def test_the_package_keeps_what_was_released():
    now = api_of(PACKAGE, "") | api_of(PACKAGE / "torch", "torch.")
    released = json.loads(RECORD.read_text())
    for name, items in released.items():
        assert name in now
        assert is_compatible(name, items, now[name]), f"{name} was released as {items}"
    if os.environ.get("TENON_RECORD") == "1":
        lines = (f"{json.dumps(name)}: {json.dumps(now[name])}" for name in sorted(now))
        RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert json.loads(RECORD.read_text()) == now, "The API has grown. Run with TENON_RECORD=1."


def test_each_operator_has_a_function_with_its_names():
    functions = {name[:-2].replace("_", ""): x for name, x in api_of(PACKAGE, "").items()}
    operators = RECORD.parents[2] / "test/api/operators.txt"
    for line in operators.read_text().splitlines():
        title, _, items = line.partition(":")
        operator, part = title.split(maxsplit=1)
        if part in ("inputs", "parameters"):
            given = {item.lstrip("*").partition("=")[0] for item in functions[operator.lower()]}
            wanted = {item.partition(":")[0].rstrip("?*") for item in items.split()}
            assert wanted <= given, operator
