"""A result and a job's progress, for a notebook or a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from . import _native

SHOWN_ROWS = 20
_MOST_CELL_CHARACTERS = 200
_REDRAW_SECONDS = 0.2


def footer(rows: int) -> str:
    return f"the first {SHOWN_ROWS} rows" if rows > SHOWN_ROWS else f"{rows} row{'s' * (rows != 1)}"


def preformatted(text: str) -> str:
    from html import escape

    return f"<pre>{escape(text)}</pre>" if text else ""


def html_table(columns: list[tuple[str, str]], rows: list[list[str | None]]) -> str:
    from html import escape

    def cell(text: str | None) -> str:
        if text is None:
            return "<td><i>NULL</i></td>"
        return f"<td>{escape(text[:_MOST_CELL_CHARACTERS])}{'…' * (len(text) > _MOST_CELL_CHARACTERS)}</td>"

    head = "".join(f"<th>{escape(name)}<br><small>{escape(kind.lower())}</small></th>" for name, kind in columns)
    body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows[:SHOWN_ROWS])
    # The classes keep a notebook from reading what is between two dollar signs as mathematics.
    table = f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    return f"{table}<small>{footer(len(rows))}</small>"


def _is_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


class _Line:
    """One line that is drawn again and again in the same place."""

    def __init__(self, is_notebook: bool) -> None:
        self._is_notebook = is_notebook
        self._output: Any = None
        self._drawn_at: float | None = None

    def show(self, text: str) -> None:
        if self._drawn_at is None or time.monotonic() - self._drawn_at >= _REDRAW_SECONDS:
            self._drawn_at = time.monotonic()
            self._draw(text)

    def erase(self) -> None:
        if self._drawn_at is not None:
            self._draw("")

    def _draw(self, text: str) -> None:
        if not self._is_notebook:
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
        elif self._output is None:
            self._output = sys.modules["IPython.display"].display({"text/plain": text}, raw=True, display_id=True)
        else:
            self._output.update({"text/plain": text}, raw=True)


@contextmanager
def progress(is_wanted: bool | None) -> Iterator[Callable[[str], None] | None]:
    """Gives what shows a long job's progress, and erases it afterwards. `None` wants it only in a notebook."""
    is_notebook = _is_notebook()
    if not (is_notebook if is_wanted is None else is_wanted) or _native.is_called_back():
        yield None
        return
    line = _Line(is_notebook)
    try:
        yield line.show
    finally:
        line.erase()
