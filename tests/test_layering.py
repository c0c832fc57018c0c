"""What may import what, and where machine code may live."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HOMES = {"models": "steersman.models", "inference": "steersman.inference", "interface": "steersman"}
MODULES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(".__init__"): path
    for folder, package in HOMES.items()
    for path in sorted((ROOT / folder).rglob("*.py"))
}
KERNELS = "steersman.inference.kernels"


def imported(module):
    """Every module that one imports, inside functions and for type checking too."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{each.name}" for each in node.names)
            found |= {name if name in MODULES else node.module for name in names}
    return found


IMPORTS = {module: imported(module) for module in MODULES}


def within(name, *packages):
    return any(name == package or name.startswith(f"{package}.") for package in packages)


def test_there_is_no_import_cycle():
    ours = {module: names & MODULES.keys() for module, names in IMPORTS.items()}
    assert len(list(TopologicalSorter(ours).static_order())) == len(MODULES) > 100


@pytest.mark.parametrize(
    "layer, below",
    [
        ("steersman.models", []),
        (KERNELS, ["steersman.models.terms.operations"]),
        ("steersman.inference", ["steersman.models"]),
    ],
)
def test_a_layer_imports_only_itself_and_what_is_below(layer, below):
    pairs = [(module, name) for module in MODULES if within(module, layer) for name in IMPORTS[module]]
    assert pairs and not [pair for pair in pairs if within(pair[1], "steersman") and not within(pair[1], layer, *below)]


def test_only_the_command_line_imports_the_commands():
    commands = "steersman.commands", "steersman.cli"
    users = {module for module, names in IMPORTS.items() if any(within(name, *commands) for name in names)}
    assert users and not [module for module in users if not within(module, *commands)]


def test_addresses_and_compiled_code_stay_in_the_kernels():
    unsafe = {
        module
        for module, path in MODULES.items()
        if any(within(name, "numba", "llvmlite", "ctypes") for name in IMPORTS[module])
        or any(within(name, f"{KERNELS}.memory", f"{KERNELS}.lanes") for name in IMPORTS[module])
        or re.search(r"\.ctypes\b|@(entry|inline|linked)\b", path.read_text(encoding="utf-8"))
    }
    assert unsafe and not [module for module in unsafe if not within(module, KERNELS)]


def test_the_tests_mirror_the_package():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("test_*.py")}
    assert len(folders) > 20 and all((ROOT / folder).is_dir() for folder in folders)
