"""The notes that a summary gains when a conversion implies terms."""

import html
import re
import textwrap
from collections.abc import Callable
from typing import Any

from statsscale._fits.conversion import Conversion
from statsscale._fits.copies import Overrides, plain_class, shallow_copy

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
}


class Annotated(Overrides):
    def summary(self: Any, *args: Any, **keywords: Any) -> Any:
        return _annotate(plain_class(self).summary(self, *args, **keywords), self._conversion)

    def summary2(self: Any, *args: Any, **keywords: Any) -> Any:
        return _annotate(plain_class(self).summary2(self, *args, **keywords), self._conversion)


def _annotate(summary: Any, conversion: Conversion) -> Any:
    notes = [
        f"Implied by the change of units, not estimated freely: {', '.join(conversion.implied)}. "
        "The covariance is singular, and the degrees of freedom are those of the original fit."
    ]
    if conversion.has_fixed_constant:
        notes.append(
            "The constant has no standard error: it holds the centre of the response, which the "
            "fit took as known."
        )
    summary = shallow_copy(summary, _EscapedNotes)
    if isinstance(summary.extra_txt, list):  # this kind of summary wraps its own text
        summary.extra_txt += notes
    else:
        notes = [line for note in notes for line in textwrap.wrap(note, 78)]
        summary.extra_txt = "\n".join(filter(None, [summary.extra_txt, *notes]))
    summary._notes = notes
    return summary


class _EscapedNotes(Overrides):
    """statsmodels writes notes as they are, and ours hold the user's names."""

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
