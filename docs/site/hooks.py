"""What MkDocs needs beyond the pages in docs/, which are written to be read in the repository.

The README becomes the first page. Any other file that a page links to outside docs/ becomes a page
under repository/, and the links are rewritten to match. The reference is made from the docstrings.
"""

import ast
import os
import re
from collections.abc import Callable
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
ALWAYS = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
CODE_OR_LINK = re.compile(r"```.*?```|`[^`]*`|(?<=\]\()(?!\w+:)(?P<target>[^)#]+)", re.S)
LANGUAGES = {".py": "python", ".R": "r"}
# Results that users are given, but never need to import.
UNEXPORTED = [
    "ppmle.results.profiles.Profile",
    "ppmle.results.profiles.Contour",
    "ppmle.results.hypotheses.HypothesisTest",
    "ppmle.records.fit.Finding",
    "ppmle.records.fit.CrossCheck",
    "ppmle.records.comparison.EngineResult",
    "ppmle.records.comparison.SamplerResult",
]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the reference, and the files from outside docs/."""
    for uri, text in reference_pages().items():
        files.append(File.generated(config, uri, content=text))
    for source in outside_files():
        inclusion = InclusionLevel.INCLUDED if source in ALWAYS else InclusionLevel.NOT_IN_NAV
        text = as_page(source)
        files.append(File.generated(config, uri_of(source), content=text, inclusion=inclusion))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Rewrite the links of a page in docs/."""
    return markdown if page.file.generated_by else relinked(markdown, DOCS / page.file.src_uri)


def uri_of(source: Path) -> str:
    """Return the place in the site of a file of the repository."""
    if source.is_relative_to(DOCS):
        return source.relative_to(DOCS).as_posix()
    if source == ROOT / "README.md":
        return "index.md"
    return f"repository/{source.relative_to(ROOT).as_posix().removesuffix('.md')}.md"


def with_links(text: str, source: Path, replacement: Callable[[Path], str]) -> str:
    """Replace the target of each link to a file. What only looks like one, in code, is kept."""

    def replaced(match: re.Match[str]) -> str:
        if match["target"] is None:
            return match[0]
        return replacement((source.parent / match["target"]).resolve())

    return CODE_OR_LINK.sub(replaced, text)


def relinked(text: str, source: Path) -> str:
    """Return a file's text with links that work from its place in the site."""
    folder = Path(uri_of(source)).parent
    return with_links(text, source, lambda x: Path(os.path.relpath(uri_of(x), folder)).as_posix())


def outside_files() -> list[Path]:
    """Return the files outside docs/ that a reader can reach by following links."""
    reached = [*ALWAYS, *sorted(DOCS.rglob("*.md"))]
    for source in reached:  # the list grows as it is read
        if source.suffix != ".md":
            continue
        for match in CODE_OR_LINK.finditer(source.read_text("utf-8")):
            target = (source.parent / (match["target"] or source.name)).resolve()
            if target.is_file() and target not in reached:
                reached.append(target)
    return [source for source in reached if not source.is_relative_to(DOCS)]


def as_page(source: Path) -> str:
    """Return a file as Markdown. Any other kind is shown as code."""
    text = source.read_text("utf-8")
    if source.suffix == ".md":
        return relinked(text, source)
    language = LANGUAGES.get(source.suffix, "text")
    return f"# {source.relative_to(ROOT).as_posix()}\n\n````{language}\n{text}````\n"


def public_names() -> list[str]:
    """Return where each public name is defined, from the stub by which the package loads them."""
    stub = ast.parse((ROOT / "ppmle" / "__init__.pyi").read_text("utf-8"))
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom) and node.module]
    return [f"ppmle.{node.module}.{alias.name}" for node in imports for alias in node.names]


def reference_pages() -> dict[str, str]:
    """Return the pages of the reference, as instructions to mkdocstrings."""
    names = public_names()
    errors = [name for name in names if name.startswith("ppmle.errors.")]
    functions = [name for name in names if name.startswith(("ppmle.api.", "ppmle.comparison."))]
    results = [name for name in names if name not in errors + functions]
    results.sort(key=lambda name: (not name.endswith(".Fit"), name.endswith(".Status")))

    def page(title: str, paths: list[str]) -> str:
        return "\n\n".join([f"# {title}", *(f"::: {path}" for path in paths)])

    catalogue = "# Catalogue\n\n::: ppmle.models\n    options: {show_root_heading: false}"
    return {
        "reference/functions.md": page("Functions", functions),
        "reference/results.md": page("Results", results + UNEXPORTED),
        "reference/models.md": catalogue,
        "reference/errors.md": page("Errors", errors),
    }
