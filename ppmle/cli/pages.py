"""A command's results as text, or as one HTML file that needs no other.

A part of either is a heading (text), a DataFrame of text, or a result that prints itself.
"""

import base64
import io
from collections.abc import Sequence
from html import escape
from typing import Any

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 56em; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.4em } h2 { font-size: 1em; margin: 1.5em 0 .3em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15em .6em; text-align: right } tbody th { text-align: left; font-weight: normal }
tr { border-bottom: 1px solid #ddd } img { max-width: 100%; margin-top: 1.5em } li { color: #555 }
"""


def as_text(parts: Sequence[Any]) -> str:
    return "\n\n".join(p.to_string() if hasattr(p, "to_string") else str(p) for p in parts)


def as_html(title: str, messages: Sequence[str], parts: Sequence[Any], figure: Any) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150)
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n<h1>{escape(title)}</h1>",
            f"<ul>{''.join(f'<li>{escape(message)}</li>' for message in messages)}</ul>",
            *map(_part_as_html, parts),
            f'<img src="{source}" alt="Plot of the results">\n</html>\n',
        ]
    )


def _part_as_html(part: Any) -> str:
    if isinstance(part, str):
        return f"<h2>{escape(part)}</h2>"
    return part.to_html(border=0, escape=True) if hasattr(part, "to_string") else part._repr_html_()
