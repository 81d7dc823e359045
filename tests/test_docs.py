"""The manual's code runs, the examples run, and the public arguments are documented."""

import inspect
import re
import runpy
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import decoupled_narx as dn
from decoupled_narx.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def relative(path):
    return path.relative_to(ROOT).as_posix()


def having(pattern):
    return [page for page in PAGES if re.search(pattern, page.read_text("utf-8"))]


def public_callables(owner=dn):
    """Each function that is exported, and each exported class with its methods."""
    for name in getattr(owner, "__all__", None) or vars(owner):
        member = getattr(owner, name, None)
        if name.startswith("_"):
            continue
        if inspect.ismodule(member):
            yield from public_callables(member)
        elif callable(member) and getattr(member, "__module__", "").startswith(dn.__name__):
            yield member
            if inspect.isclass(member):
                yield from public_callables(member)


def is_documented(argument, docstring):
    """Whether `argument` heads a numpydoc entry, or the prose names it in backticks."""
    entry = rf"^(\*{{0,2}}\w+, )*\*{{0,2}}{argument}(, \*{{0,2}}\w+)*( :|$)"
    quoted = re.findall(r"\w+", " ".join(re.findall("`+([^`]+)`+", docstring)))
    return argument in quoted or re.search(entry, docstring, re.MULTILINE)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", having(BLOCK), ids=relative)
def test_the_code_of_a_page_runs(page, empty_folder):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        lines_above = "\n" * text.count(
            "\n", 0, block.start(1)
        )  # so a traceback points at the page
        exec(compile(lines_above + block[1], page, "exec"), namespace)


@pytest.mark.parametrize("script", EXAMPLES, ids=relative)
def test_an_example_runs(script, empty_folder, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", having("decoupled-narx [a-z]"), ids=relative)
def test_the_commands_of_a_page_have_their_options(page):
    text = page.read_text("utf-8").replace("\\\n", " ")
    for name, rest in re.findall(rf"decoupled-narx ({'|'.join(main.commands)})\b([^`#\n]*)", text):
        known = {flag for p in main.commands[name].params for flag in p.opts + p.secondary_opts}
        assert {word for word in shlex.split(rest) if word.startswith("--")} <= known | {"--help"}


def test_every_public_argument_is_documented():
    missing = []
    for function in public_callables():
        docstring = inspect.getdoc(function) or ""
        arguments = [
            a for a in inspect.signature(function).parameters if a != "self" and a[0] != "_"
        ]
        absent = [argument for argument in arguments if not is_documented(argument, docstring)]
        if absent or not docstring:
            missing.append(f"{function.__module__}.{function.__qualname__}: {absent}")
    assert not missing, "\n".join(missing)


def test_the_api_reference_has_every_public_name():
    listed = set(re.findall(r"^::: (\S+)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE))
    modules = [dn, *filter(inspect.ismodule, (getattr(dn, name) for name in dn.__all__))]
    public = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    short_names = {module.__name__.rpartition(".")[2] for module in modules[1:]}
    assert public - listed == {f"{dn.__name__}.{name}" for name in short_names}
