from graphlib import TopologicalSorter

import grimp
from importlinter.api import read_configuration

from tests.harness import ROOT


def test_no_modules_import_each_other_in_a_circle():
    """Imports for types and inside functions count. The sorter's error names the circle."""
    options = read_configuration(str(ROOT / "pyproject.toml"))["session_options"]
    packages = options["root_packages"]
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = [*TopologicalSorter(imports).static_order()]
    assert order.index("rlapps.errors") < order.index("rlapps.cli.main")
