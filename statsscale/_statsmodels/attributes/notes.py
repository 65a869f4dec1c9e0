"""Adding notes to a statsmodels summary."""

import html
import re
import textwrap
from collections.abc import Callable
from typing import Any

from statsscale._statsmodels.attributes.copies import Overrides, plain_class, shallow_copy

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
}


def annotate(summary: Any, notes: list[str]) -> Any:
    earlier = getattr(summary, "_notes", [])
    summary = shallow_copy(summary) if earlier else shallow_copy(summary, _EscapedNotes)
    if isinstance(summary.extra_txt, list):  # this kind of summary wraps its own text
        summary.extra_txt += notes
    else:
        notes = [line for note in notes for line in textwrap.wrap(note, 78)]
        summary.extra_txt = "\n".join(filter(None, [summary.extra_txt, *notes]))
    summary._notes = earlier + notes
    return summary


class _EscapedNotes(Overrides):
    """A summary whose notes are escaped in HTML and LaTeX.

    statsmodels writes notes as they are, and ours hold the user's names.
    """

    def as_html(self: Any) -> str:
        return str(plain_class(self).as_html(_escaped(self, html.escape)))

    def as_latex(self: Any, *args: Any, **keywords: Any) -> str:
        return str(plain_class(self).as_latex(_escaped(self, _escape_latex), *args, **keywords))


def _escaped(summary: Any, escape: Callable[[str], str]) -> Any:
    def rewrite(text: str) -> str:
        return "\n".join(escape(s) if s in summary._notes else s for s in text.split("\n"))

    twin, text = shallow_copy(summary), summary.extra_txt
    twin.extra_txt = rewrite(text) if isinstance(text, str) else list(map(rewrite, text))
    return twin


def _escape_latex(text: str) -> str:
    return re.sub(r"[\\~^<>\[&%$#_{}]", lambda m: _LATEX.get(m.group(), "\\" + m.group()), text)
