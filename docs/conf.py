"""Sphinx's settings for the site. `make docs` builds it into out/site."""

import sys
from pathlib import Path

from pygments.lexers import TextLexer
from sphinx.highlighting import lexers

import bnens

sys.path += [str(Path(__file__).parent), str(Path(__file__).parent / "_site")]

project = "bnens"
release = bnens.__version__
extensions = ["sphinx.ext.autodoc", "numpydoc", "myst_parser", "reference_pages", "repository_links"]
exclude_patterns = ["_site/*.rst"]  # repository_links.py puts the navigation in the front page

# A reference that leads nowhere is a warning, and the build stops on warnings. Other libraries' names stay plain text.
nitpicky = True
nitpick_ignore_regex = [("py:.*", r"(arviz|matplotlib|networkx|numpy|pandas|pgmpy|pymc|scipy|sklearn)\..*")]

myst_heading_anchors = 6  # GitHub's anchors, so that one link serves the repository and the site
lexers["output"] = TextLexer()
smartquotes = False  # it would turn the two hyphens of a flag into a dash

default_role = "literal"
autodoc_typehints = "none"  # the docstrings give the types, in public terms
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"bnens {release}"
html_static_path = ["_site/style.css"]
html_css_files = ["style.css"]
html_show_copyright = False
html_copy_source = False
