"""The package's modules import each other in one direction only."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest
import tolman


def import_graph(root):
    """What each module needs of the others, in functions and under `TYPE_CHECKING` too."""
    files = {}
    for path in [*root.rglob("*.py"), *root.rglob("*.pyi")]:
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        files[name.removesuffix(".__init__")] = path, name.rpartition(".")[0]

    def named(node, package):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if not isinstance(node, ast.ImportFrom):
            return []
        source = resolve_name("." * node.level + (node.module or ""), package)
        parts = [f"{source}.{alias.name}" for alias in node.names]
        return [part if part in files else source for part in parts]

    graph = {}
    for module, (path, package) in files.items():
        nodes = ast.walk(ast.parse(path.read_text()))
        direct = {name for node in nodes for name in named(node, package)}
        # An import also runs the packages on its way, but for those that hold the importer.
        on_the_way = {outer for name in direct for outer in packages_of(name)}
        graph[module] = (direct | on_the_way - {module, *packages_of(module)}) & files.keys()
    return graph


def packages_of(name):
    return [name[:end] for end, letter in enumerate(name) if letter == "."]


def test_the_imports_have_no_cycle():
    graph = import_graph(Path(tolman.__file__).parent)
    assert "tolman.common.base_class" in graph["tolman.common.on_policy_algorithm"]
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    "source",
    [
        "def late():\n    from .inner import user",
        "if TYPE_CHECKING:\n    import pack.inner.user",
        "from .inner.leaf import name",
    ],
)
def test_a_hidden_cycle_is_found(source, tmp_path):
    (tmp_path / "pack/inner").mkdir(parents=True)
    for name, text in {
        "helper": source,
        "inner/__init__": "from . import user",
        "inner/user": "from .. import helper",
        "inner/leaf": "",
    }.items():
        (tmp_path / f"pack/{name}.py").write_text(text)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(tmp_path / "pack")).prepare()
