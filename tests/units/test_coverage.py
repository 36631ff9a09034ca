"""docs/coverage.md says what exists, and counts nothing that the tests leave out."""

import ast
import runpy
import textwrap

import numpy
import pytest

import granum
from granum.kernels.operations import UFUNCS
from support import ROOT

SCRIPT = runpy.run_path(str(ROOT / "scripts" / "coverage.py"))


def test_the_page_is_current():
    text = SCRIPT["PAGE"].read_text()
    if f"NumPy {numpy.__version__}." not in text:
        pytest.skip("the page lists the names of another release of NumPy")
    assert text == SCRIPT["page"](), "run `python scripts/coverage.py`"


def used(node):
    """What code takes from `xp` or `granum` by attribute, other than to see it fail. Strings do not count."""
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in ("xp", "granum"):
        yield node.attr
    expects_error = (isinstance(node, ast.Call) and ast.unparse(node.func) in ("check_error", "pytest.raises")) or (
        isinstance(node, ast.With) and ast.unparse(node.items[0]).startswith("pytest.raises(")
    )
    feeds_errors = isinstance(node, ast.For) and ast.unparse(node.body[0]).startswith(("check_error(", "with pytest.r"))
    if isinstance(node, ast.FunctionDef) and ast.unparse(node.body[-1]).startswith("check_error("):
        children = node.body  # its parameters are the failing cases
    else:
        children = () if expects_error or feeds_errors else ast.iter_child_nodes(node)
    for child in children:
        yield from used(child)


def test_mentions_and_failures_are_no_use():
    source = """
        getattr(xp, name), "sum", numpy.min, xp.max(a)
        check_error(lambda xp: xp.sort(1))
        with pytest.raises(TypeError):
            granum.pad(a)
        for program in [lambda xp: xp.roll(a)]:
            check_error(program)
        @parametrize("program", [lambda xp: xp.flip(a)])
        def test_errors(program):
            check_error(program)
    """
    assert set(used(ast.parse(textwrap.dedent(source)))) == {"max"}


def test_every_function_that_is_counted_is_used_by_a_test():
    names = {name for path in (ROOT / "tests").glob("[aj]*/test_*.py") for name in used(ast.parse(path.read_text()))}
    # test_every_ufunc walks the operation table. A synonym is the very function that it stands for.
    tested = {id(getattr(granum, name)) for name in {*names, *UFUNCS} if name in vars(granum)}
    assert [name for name in SCRIPT["survey"]().own if id(getattr(granum, name)) not in tested] == []
