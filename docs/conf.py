"""Sphinx's settings. Build the manual with `sphinx-build -W docs build/manual`."""

project = html_title = "jaxenv"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"  # Docstrings mark code as Markdown does.
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
napoleon_use_ivar = True
