"""The package's annotations and imports, read from its source."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import qfit

MOST_ANY = 0.08
ROOT = Path(qfit.__file__).parent


@pytest.fixture(scope="module")
def modules():
    """Map each module's name to its package's name and its syntax tree."""
    found = {}
    for path in [*ROOT.rglob("*.py"), *ROOT.rglob("*.pyi")]:  # a stub lists the lazy imports
        package = ".".join(path.parent.relative_to(ROOT.parent).parts)
        name = package if path.stem == "__init__" else f"{package}.{path.stem}"
        found[name] = package, ast.parse(path.read_text("utf-8"))
    return found


def mentions(node, names):
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return mentions(ast.parse(node.value), names)
    if getattr(node, "id", None) in names or getattr(node, "attr", None) in names:
        return True
    if isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith("Literal"):
        return False
    return any(mentions(child, names) for child in ast.iter_child_nodes(node))


def untyped_arguments(tree, aliases):
    """Say of each argument whether its type is missing, or holds `Any` or one of `aliases`."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    return [
        node.annotation is None or mentions(node.annotation, {"Any", *aliases})
        for function in functions
        for node in ast.iter_child_nodes(function.args)
        if isinstance(node, ast.arg) and (node.annotation or node.arg not in ("self", "cls"))
    ]


def aliases_with_any(tree):
    """Map the name of each alias that holds `Any` to its definition."""
    return {
        ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target): node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign | ast.AnnAssign)
        and isinstance(node.value, ast.Name | ast.Subscript | ast.BinOp)
        and any(getattr(part, "id", None) == "Any" for part in ast.walk(node.value))
    }


def imported(package, tree, known):
    """Yield the known modules that `tree` imports anywhere, in functions and for types too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in known)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                if f"{source}.{alias.name}" in known:
                    yield f"{source}.{alias.name}"
                elif source in known:
                    yield source


def find_cycle(modules):
    graph = {name: set(imported(*module, modules)) for name, module in modules.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def test_few_arguments_are_any(modules):
    aliases = {alias for _, tree in modules.values() for alias in aliases_with_any(tree)}
    flags = {name: untyped_arguments(tree, aliases) for name, (_, tree) in modules.items()}
    share = sum(map(sum, flags.values())) / sum(map(len, flags.values()))
    worst = sorted(((sum(each), name) for name, each in flags.items()), reverse=True)[:10]
    assert share <= MOST_ANY, f"{share:.1%} of arguments are Any; most are in {worst}"


def test_no_alias_stands_for_any(modules):
    for _, tree in modules.values():
        for name, definition in aliases_with_any(tree).items():
            assert "Any" not in ast.unparse(definition).split(" | "), name


def test_no_module_is_in_an_import_cycle(modules):
    assert not (cycle := find_cycle(modules)), " imports ".join(cycle)


def test_class_names_are_unique(modules):
    nodes = [node for _, tree in modules.values() for node in ast.walk(tree)]
    counts = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    # `qfit.arch`, `qfit.spectra` and `qfit.torch` each have a public class of this name.
    assert [name for name, count in counts.items() if count > 1] == ["QGaussian"]


def test_no_module_imports_a_private_name_of_another(modules):
    found = [
        (module, alias.name)
        for module, (_, tree) in modules.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.level and node.module
        for alias in node.names
        if is_private(alias.name)
    ]
    assert found == []


def test_no_object_uses_the_private_members_of_another(modules):
    # `_core` reads some of SciPy's and Numba's. `other` and `new` are an object's own copies.
    trees = [tree for package, tree in modules.values() if package != "qfit._core"]
    uses = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    ours = {node.attr for node in uses if ast.unparse(node.value) == "self"}
    found = {
        ast.unparse(node)
        for node in uses
        if node.attr in ours - {"_replace", "_asdict", "_fields"}
        and is_private(node.attr)
        and not node.attr.isupper()  # A subclass extends its base's constants.
        and ast.unparse(node.value) not in ("self", "cls", "super()", "other", "new")
    }
    assert found == set()


def test_ordinary_use_passes_mypy_and_misuse_does_not(tmp_path):
    pytest.importorskip("mypy")
    usage = Path(__file__).with_name("usage")
    options = ["--warn-unused-ignores", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    command = [sys.executable, "-m", "mypy", *options, str(usage)]
    found = subprocess.run(command, cwd=ROOT.parent, capture_output=True, text=True)
    assert found.returncode == 0, found.stdout


def test_any_is_found_in_unions_containers_quotes_and_aliases():
    tree = ast.parse("def f(self, a: int, b: Any | None, *c: T, d: 'list[Any]', e): T = set[Any]")
    assert untyped_arguments(tree, aliases_with_any(tree)) == [False, True, True, True, True]


def test_a_cycle_is_found_through_lazy_and_typing_imports():
    sources = {"p.a": "def f():\n from . import b", "p.b": "if TYPE_CHECKING:\n from .a import f"}
    modules = {name: ("p", ast.parse(source)) for name, source in sources.items()}
    assert set(find_cycle(modules)) == {"p.a", "p.b"}
