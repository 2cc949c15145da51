"""Runs a page of the manual, to check or to rewrite the outputs and figures that it shows.

    python -m tests.manual docs/tutorial.md README.md

A page's ``python`` blocks run in order, in one namespace, in a folder that holds only the test
data that the page names. An ``output`` block directly after one holds what it prints: write an
empty one to have it filled. A picture that an example saves as ``name.png`` is copied to where
the page shows it, as in ``![what it shows](figures/name.png)``.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
import warnings
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import matplotlib.pyplot as plt
import pytensor
from PIL import Image
from pytensor.compile.mode import Mode

from ppmle import PpmleWarning

ROOT = Path(__file__).parent.parent
INTERPRETED = Mode("py", None)  # PyMC would spend most of a minute compiling for find_MAP
LINES = r"(?:(?!```).*\n)*"
EXAMPLE = re.compile(
    rf"^```python\n(?P<code>{LINES})```\n(?:\n*```output\n(?P<shown>{LINES})```$)?", re.M
)
NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:,\d{3})*(?:\.\d*)?(?:e[-+]?\d+)?)(?!\w)")
# Where each of a search's many climbs ends hangs on the last bit, so that part is not compared.
CLIMBS = re.compile(r"\d+ of \d+ starts|maxima are lower by[\d.,\sand]+")
COUNT = re.compile(r"\d\d?")  # so short a whole number is a count or a label, and is not rounded


@dataclass(frozen=True)
class Example:
    """A block of code, what the page says that it prints, and what it printed."""

    line: int
    shown: str | None
    printed: str


def run_page(page: Path, folder: Path) -> list[Example]:
    """Run the examples of a page in a folder, where their figures are left."""
    text = page.read_text("utf-8")
    for case in set(re.findall(r"tests/data/cases/\w+", text)):
        shutil.copytree(ROOT / case, folder / case)
    names = {"__name__": "example"}
    examples = []
    mode = INTERPRETED if "pm.find_MAP(" in text else pytensor.config.mode
    with (
        contextlib.chdir(folder),
        warnings.catch_warnings(),
        pytensor.config.change_flags(mode=mode),
    ):
        warnings.simplefilter("ignore", PpmleWarning)  # the pages show bad fits on purpose
        for block in EXAMPLE.finditer(text):
            above = text.count("\n", 0, block.start("code"))
            code = compile("\n" * above + block["code"], str(page), "exec")
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code, names)
            examples.append(Example(above, block["shown"], printed.getvalue()))
    plt.close("all")
    return examples


def figures(page: Path) -> list[Path]:
    """Return the pictures that a page shows and its examples name."""
    text = page.read_text("utf-8")
    code = "".join(block["code"] for block in EXAMPLE.finditer(text))
    shown = [page.parent / target for target in re.findall(r"!\[[^]]*]\(([^)]+)\)", text)]
    return [path for path in shown if f'"{path.name}"' in code]


def is_same_output(shown: str, printed: str) -> bool:
    """Say whether two texts have the same words, and numbers within a unit in the last place."""
    ours = NUMBER.split(CLIMBS.sub("climbs ", shown))
    theirs = NUMBER.split(CLIMBS.sub("climbs ", printed))
    if [words.split() for words in ours[::2]] != [words.split() for words in theirs[::2]]:
        return False
    return all(map(_is_same_number, ours[1::2], theirs[1::2]))


def _is_same_number(shown: str, printed: str) -> bool:
    if COUNT.fullmatch(shown) and COUNT.fullmatch(printed):
        return shown == printed
    ours = Decimal(shown.replace(",", ""))
    theirs = Decimal(printed.replace(",", ""))
    last_place = min(int(ours.as_tuple().exponent), int(theirs.as_tuple().exponent))
    return abs(ours - theirs) <= Decimal(10) ** last_place


def tidied(printed: str) -> str:
    """Return printed text as the body of a block, with no trailing blanks."""
    return "".join(f"{line.rstrip()}\n" for line in printed.strip("\n").splitlines())


def copy_figure(source: Path, target: Path) -> None:
    """Copy a picture with a palette of 256 colours, which makes it a third of the size."""
    target.parent.mkdir(exist_ok=True)
    with Image.open(source) as picture:
        picture.convert("RGB").quantize(dither=Image.Dither.NONE).save(target, optimize=True)


def refresh(page: Path) -> None:
    """Rewrite a page's output blocks and figures."""
    with tempfile.TemporaryDirectory() as folder:
        examples = iter(run_page(page, Path(folder)))
        for figure in figures(page):
            copy_figure(Path(folder) / figure.name, figure)

    def rewritten(block: re.Match[str]) -> str:
        printed = next(examples).printed
        if block["shown"] is None:
            return block[0]
        return f"```python\n{block['code']}```\n\n```output\n{tidied(printed)}```"

    page.write_text(EXAMPLE.sub(rewritten, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    for name in sys.argv[1:] or sys.exit(__doc__):
        refresh(Path(name).resolve())
