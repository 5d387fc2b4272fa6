"""Every public name has a valid numpydoc docstring, and its examples give the output that they show."""

import doctest
import inspect
import runpy

import pytest
from matplotlib import pyplot
from numpydoc.validate import validate

from tests.helpers import ROOT

MANUAL = runpy.run_path(str(ROOT / "docs/generate.py"))
# The summary starts on the line of the quotes, and neither a longer one nor a See Also section is required.
NOT_REQUIRED = {"GL01", "ES01", "SA01"}
# A method's example is its class's, and a property is described as an attribute is.
NOT_REQUIRED_OF_METHODS = {"EX01"}
NOT_REQUIRED_OF_PROPERTIES = {"EX01", "RT01", "GL02"}


def documented():
    """Each public class and function, and each method once, however many classes inherit it."""
    found = {}
    for module, name, value in MANUAL["public_names"]():
        if callable(value):
            found.setdefault(value, (f"{module}.{name}", set()))
        for key, member in MANUAL["own_members"](value).items() if inspect.isclass(value) else ():
            excused = NOT_REQUIRED_OF_METHODS if callable(member) else NOT_REQUIRED_OF_PROPERTIES
            found.setdefault(inspect.unwrap(getattr(member, "__func__", member)), (f"{module}.{name}.{key}", excused))
    return [pytest.param(value, name, excused, id=name) for value, (name, excused) in found.items()]


DOCUMENTED = documented()


@pytest.mark.parametrize(("value", "name", "excused"), DOCUMENTED)
def test_the_docstring_is_valid(value, name, excused):
    errors = validate(name)["errors"]
    assert [f"{code}: {text}" for code, text in errors if code not in NOT_REQUIRED | excused] == []
    assert "\n$" not in inspect.getdoc(value)


@pytest.mark.parametrize(
    ("value", "name", "excused"), [case for case in DOCUMENTED if ">>>" in (inspect.getdoc(case.values[0]) or "")]
)
def test_the_examples_run(value, name, excused, tmp_path, monkeypatch):
    """Each starts with no names, so that it can be pasted as it is."""
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(value), {"__name__": "example"}, name, None, None)
    failures = []
    doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE).run(examples, out=failures.append)
    pyplot.close("all")
    assert not failures, "".join(failures)
