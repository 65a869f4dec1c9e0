"""The notes that a summary gains when a conversion implies terms."""

import html
import re
import textwrap
from collections.abc import Callable
from typing import Any

from statsscale._fits.conversion import Conversion
from statsscale._fits.copies import shallow_copy

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
}


def escape_latex(text: str) -> str:
    return re.sub(r"[\\~^<>\[&%$#_{}]", lambda m: _LATEX.get(m.group(), "\\" + m.group()), text)


def _notes(conversion: Conversion) -> list[str]:
    notes = [
        f"Implied by the change of units, not estimated freely: {', '.join(conversion.implied)}. "
        "The covariance is singular, and the degrees of freedom are those of the original fit."
    ]
    if conversion.has_fixed_constant:
        notes.append(
            "The constant has no standard error: it holds the centre of the response, which the "
            "fit took as known."
        )
    return notes


def _escaping(name: str, escape: Callable[[str], str]) -> Callable[..., str]:
    def render(self: Any, *args: Any, **keywords: Any) -> str:
        def escaped(text: str) -> str:
            return "\n".join(escape(s) if s in self._notes else s for s in text.split("\n"))

        twin, text = shallow_copy(self), self.extra_txt
        twin.extra_txt = escaped(text) if isinstance(text, str) else list(map(escaped, text))
        return str(getattr(self._plain_class, name)(twin, *args, **keywords))

    return render


class _EscapedNotes:
    _overrides = {
        "as_html": _escaping("as_html", html.escape),
        "as_latex": _escaping("as_latex", escape_latex),
    }


def _annotating(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **keywords: Any) -> Any:
        summary = shallow_copy(
            getattr(self._plain_class, name)(self, *args, **keywords), _EscapedNotes
        )
        summary._notes = _notes(self._conversion)
        if isinstance(summary.extra_txt, list):  # this kind of summary wraps its own text
            summary.extra_txt += summary._notes
        else:
            summary._notes = [line for note in summary._notes for line in textwrap.wrap(note, 78)]
            summary.extra_txt = "\n".join(filter(None, [summary.extra_txt, *summary._notes]))
        return summary

    return method


class Annotated:
    _overrides = {name: _annotating(name) for name in ("summary", "summary2")}
