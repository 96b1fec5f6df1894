"""Sphinx's settings for the manual's site. Its source is the repository, so links work as they do there."""

from typing import Any

project = html_title = "rooflight"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = html_copy_source = False

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md"]
# Or Sphinx would walk through them.
exclude_patterns = [".*", "target"]
myst_heading_anchors = 3

# In a docstring, `name` is a link, and one that leads nowhere is an error.
default_role = "py:obj"
nitpicky = True
autodoc_default_options = {"members": True, "imported-members": True}
# They are overloads, which say no more than "the kind that goes in comes out".
autodoc_typehints = "none"
add_module_names = False
toc_object_entries_show_parents = "hide"

CONTENTS = {
    "Guides": "transformers training embedding fusing monte-carlo",
    "Reference": "ops random python reference candle building-blocks back-ends command-line",
    "The project": "performance stability ../CHANGELOG architecture contributing",
}


def add_contents(_app: object, name: str, source: list[str]) -> None:
    """The sidebar hangs on the README, where a directive would show as code to those who read the file."""
    for caption, pages in CONTENTS.items() if name == root_doc else ():
        entries = "\n".join(f"docs/{page}" for page in pages.split())
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def setup(app: Any) -> None:
    app.connect("source-read", add_contents)
