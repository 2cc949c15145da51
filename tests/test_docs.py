"""The manual's examples run as written, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import ppmle
from tests import manual

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("docs/gallery/*.md")])]
FOR_MAINTAINERS = [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_examples_print_and_draw_what_is_shown(page, tmp_path):
    examples = manual.run_page(page, tmp_path)
    assert len(examples) == len(blocks(page, "python"))
    with_output = [example for example in examples if example.shown is not None]
    assert len(with_output) == len(blocks(page, "output")), "an output must follow its code"
    for example in with_output:
        message = f"{page.name}, line {example.line}, now prints\n{example.printed}"
        assert manual.is_same_output(example.shown, example.printed), message
    assert [x.name for x in manual.figures(page) if not (tmp_path / x.name).exists()] == []


@pytest.mark.parametrize(
    ("shown", "printed", "is_same"),
    [
        ("shape  1.086\n", " shape 1.087", True),
        ("shape 1.086", "shape 1.088", False),
        ("shape 1.086", "scale 1.086", False),
        ("shape 1.086", "shape 1.086 0.48", False),
        ("shape 1.086", "shape -1.086", False),
        ("[0.1, -0.0]", "[0.099, 0.0]", True),
        ("0.1", "0.15", False),
        ("p 1.2e-05", "p 1.3e-05", True),
        ("p 1.2e-05", "p 1.2e-06", False),
        ("1,999 draws", "2,000 draws", True),
        ("37 of 58 starts", "40 of 58 starts", True),
        ("df 2", "df 3", False),
        ("x100", "x101", False),
    ],
)
def test_outputs_may_differ_only_by_rounding(shown, printed, is_same):
    assert manual.is_same_output(shown, printed) is is_same


def test_refreshing_rewrites_each_output_and_figure(tmp_path):
    page = tmp_path / "page.md"
    text = (
        "```python\nimport matplotlib.pyplot as plt\nx = 6\nprint('not shown')\n```\n\n"
        '```python\nprint(x * 7)\nplt.figure().savefig("a.png")\n```\n\n'
        "```output\n{}```\n\n![A](figures/a.png)\n"
    )
    page.write_text(text.format(""))
    manual.refresh(page)
    assert page.read_text() == text.format("42\n")
    assert (tmp_path / "figures" / "a.png").exists()


@pytest.mark.parametrize("page", [*PAGES, *FOR_MAINTAINERS], ids=lambda p: p.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [x for x in PAGES[1:] if f"({x.relative_to(ROOT).as_posix()})" not in readme] == []


def test_the_architecture_names_files_that_exist():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    paths = re.findall(r"`([\w/]+(?:/|\.pyi?))`", page)
    assert paths
    assert [x for x in paths if not ((ROOT / x).exists() or (ROOT / "ppmle" / x).exists())] == []


def test_the_reference_has_every_public_name():
    pages = "".join(path.read_text("utf-8") for path in ROOT.glob("docs/site/*.rst"))
    assert set(ppmle.__all__) - set(re.findall(r":: ppmle\.(\w+)", pages)) == set()
