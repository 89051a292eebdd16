"""A public call explains its arguments and its result, and has an example that runs."""

import doctest
import inspect
import re
from functools import cached_property

import pytest

import everyprobe as ep

pytestmark = [
    pytest.mark.usefixtures("one_thread"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def public_names():
    for module in (ep, ep.learn, ep.metrics, ep.pretext, ep.simulate):
        for own in (getattr(module, name) for name in module.__all__):
            if callable(own):
                yield own.__qualname__, own
            for base in own.__mro__ if inspect.isclass(own) else ():
                for name, member in vars(base).items() if "everyprobe" in base.__module__ else ():
                    kinds = property | cached_property | classmethod
                    if name[0] != "_" and (isinstance(member, kinds) or inspect.isfunction(member)):
                        yield f"{base.__name__}.{name}", getattr(base, name)


NAMES = dict(public_names())


@pytest.mark.parametrize("name", NAMES)
def test_a_docstring_is_whole_and_its_example_runs(name, tmp_path, monkeypatch):
    own = NAMES[name]
    text = inspect.getdoc(own)
    if not callable(own):
        assert len(text.splitlines()) == 1, "a property has one line"
        return
    if not (inspect.isclass(own) and issubclass(own, Exception)):
        signature = inspect.signature(own)
        wanted = {each for each in signature.parameters if each != "self" and each[0] != "_"}
        assert wanted <= set(re.findall(r"^    (\w+): ", text, re.M))
        returns = not inspect.isclass(own) and signature.return_annotation is not None
        assert ("\nReturns:" in text) == returns
    if "import torch" in text:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 1) == (0, True)
