"""Runs the `python` blocks of a page one after another. A `text` block right after one is what it prints."""

import doctest
import re
from pathlib import Path

import pytest

import mrsql

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_print_what_the_page_shows(page, samples, capsys):
    examples, variables = EXAMPLE.findall((ROOT / page).read_text()), {}
    assert examples
    for code, shown in examples:
        exec(code, variables)  # noqa: S102
        assert capsys.readouterr().out == shown


def test_the_example_in_the_docstring():
    assert tuple(doctest.testmod(mrsql)) == (0, 2)
