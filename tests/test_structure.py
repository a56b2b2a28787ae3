"""Rules on the source that import-linter cannot check."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import codeact

pytestmark = pytest.mark.quick

PACKAGE = Path(codeact.__file__).parent
STORE = PACKAGE / "store"
TABLES = {
    table
    for path in STORE.glob("*.py")
    for table in re.findall(r"CREATE TABLE (?:IF NOT EXISTS )?(\w+)", path.read_text())
}
SQL = re.compile(rf"\b(?:FROM|INTO|UPDATE|JOIN) (?:{'|'.join(TABLES)})\b|\bPRAGMA \w|\bCREATE TABLE\b")


def has_sql(path):
    """Whether the file imports sqlite3, or holds SQL on the store's tables."""
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Constant(str(text)) if SQL.search(text):
                return True
            case ast.alias(name="sqlite3") | ast.ImportFrom(module="sqlite3"):
                return True
    return False


def test_all_sql_is_in_the_store():
    found = {path for path in PACKAGE.rglob("*.py") if has_sql(path)}
    assert {STORE / "requests.py", STORE / "database.py"} <= found
    assert [path for path in found if STORE not in path.parents] == []


def test_no_modules_of_the_sandbox_import_each_other_in_a_circle():
    """This is checked by module, since `kernel` and `namespace` each use a module of the other."""
    graph = grimp.build_graph("sandbox", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "sandbox.kernel.tools" in TopologicalSorter(imports).static_order()


def test_the_sandbox_imports_its_analyst_package_in_two_places_only():
    graph = grimp.build_graph("sandbox", cache_dir=None)
    analyst = graph.find_descendants("sandbox.analyst")
    importers = {name for module in analyst for name in graph.find_modules_that_directly_import(module)}
    assert importers - analyst == {"sandbox.extensions", "sandbox.kernel.app"}
