"""A command's results as text, as JSON, or as one HTML page that needs no other file."""

from __future__ import annotations

import base64
import io
import json
import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, TypeAlias

import ppmle

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Section: TypeAlias = "str | pd.DataFrame | ppmle.Fit | ppmle.Study"
"""A part of the text or of the page: a heading, a table of text, or a result that prints itself."""

PLOT_DPI = 150  # sharp on a screen, and small enough to embed in a page

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 56em; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.4em } h2 { font-size: 1em; margin: 1.5em 0 .3em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15em .6em; text-align: right } tbody th { text-align: left; font-weight: normal }
tr { border-bottom: 1px solid #ddd } img { max-width: 100%; margin-top: 1.5em } li { color: #555 }
"""


def as_text(sections: Sequence[Section]) -> str:
    """Return the sections for a terminal, with a blank line between them."""
    return "\n\n".join(_section_as_text(section) for section in sections)


def _section_as_text(section: Section) -> str:
    if hasattr(section, "to_string"):  # str() would cut a long table short
        return section.to_string()
    return str(section)


def as_html(
    title: str, messages: Sequence[str], sections: Sequence[Section], figure: Figure
) -> str:
    """Return a page with the messages, then the sections, then the figure as an embedded PNG."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=PLOT_DPI)
    encoded_image = base64.b64encode(image.getvalue()).decode()
    items = "".join(f"<li>{escape(message)}</li>" for message in messages)
    lines = [
        "<!doctype html>",
        '<html lang="en">',
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>",
        f"<style>{_STYLE}</style>",
        f"<h1>{escape(title)}</h1>",
        f"<ul>{items}</ul>",
        *map(_section_as_html, sections),
        f'<img src="data:image/png;base64,{encoded_image}" alt="Plot of the results">',
        "</html>",
    ]
    return "\n".join(lines) + "\n"


def _section_as_html(section: Section) -> str:
    import pandas as pd

    if isinstance(section, str):
        return f"<h2>{escape(section)}</h2>"
    if isinstance(section, pd.DataFrame):
        return section.to_html(border=0, escape=True)
    return section._repr_html_()


def as_json(document: Mapping[str, object]) -> str:
    """Return strict JSON, with null for NaN and "inf" or "-inf" for an infinity."""
    return json.dumps(_serialisable(document), indent=2, allow_nan=False)


def _serialisable(value: object) -> object:
    """Return ``value`` in the types that JSON has; any other type becomes its text."""
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _serialisable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_serialisable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, str | int | float | None):
        return value
    return str(value)
