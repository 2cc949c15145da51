"""A comparison of frameworks as one HTML file."""

import base64
import io
from collections.abc import Sequence

from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from ppmle.report.page import Block, to_html

_PIXELS_PER_INCH = 100  # on the page; the image has twice as many, to be sharp on dense screens

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>ppmle: one model in several frameworks</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }}
h1 {{ font-size: 1.4em }}
.ppmle {{ max-width: none !important; overflow-x: auto }}
table {{ margin: 1.2em 0 !important }}
tr {{ border-bottom: 1px solid #ddd }}
img {{ max-width: 100% }}
</style>
<h1>One model in several frameworks</h1>
{tables}
<p><img src="data:image/png;base64,{image}" width="{width}" alt="Forest plot of the estimates"></p>
</html>
"""


def document(blocks: Sequence[Block], figure: Figure) -> str:
    """Return a page that holds the tables and the figure, which it closes."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=2 * _PIXELS_PER_INCH)
    plt.close(figure)
    encoded = base64.b64encode(image.getvalue()).decode()
    width = int(_PIXELS_PER_INCH * figure.get_figwidth())
    return _PAGE.format(tables=to_html(blocks), image=encoded, width=width)
