"""Sphinx's settings. From the top folder: sphinx-build -W -c docs/site . build/site

The source is the whole repository, so the links that work in a clone work in the site too.
"""

import shutil
from pathlib import Path

from sphinx.application import Sphinx

import ppmle

HERE = Path(__file__).parent

project = "ppmle"
release = ppmle.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["*.md", "docs/**", "tests/data/README.md"]
exclude_patterns = [".*", "build", "ppmle", "docs/site/contents.md"]

myst_heading_anchors = 4
default_role = "literal"
autodoc_default_options = {"members": True, "inherited-members": "BaseException, str"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings say what each argument takes
autodoc_preserve_defaults = True
napoleon_google_docstring = False
napoleon_use_param = False  # which would repeat an entry for each name in it
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]  # some entries name several at once
toc_object_entries_show_parents = "hide"

html_theme = "furo"  # which loads nothing from another host
html_title = f"ppmle {release}"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_copy_source = False
html_show_copyright = False


def add_contents(_: Sphinx, name: str, source: list[str]) -> None:
    """Give the README the site's navigation, which would be clutter in the file itself."""
    if name == root_doc:
        source[0] += "\n" + (HERE / "contents.md").read_text("utf-8")


def add_index(app: Sphinx, error: Exception | None) -> None:
    """Make the README the page that a server gives first."""
    if error is None and app.builder.name == "html":
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
