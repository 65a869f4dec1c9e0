"""Sphinx settings. The site is laid out as the repository is, so each link works in both."""

import re
import shutil
from pathlib import Path

from statsscale import __version__ as release

project = "statsscale"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "notebooks/*.ipynb"]
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc"]

myst_heading_anchors = 3
nb_execution_mode = "off"  # the tests run the notebooks
default_role = "py:obj"
add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False

html_theme = "pydata_sphinx_theme"
html_title = f"statsscale {release}"
html_show_copyright = html_copy_source = False
html_theme_options = {
    "navbar_center": [],
    "secondary_sidebar_items": {"**": [], "docs/api": ["page-toc"]},  # the examples need the width
}
templates_path = ["_templates"]
html_sidebars = {"**": ["manual.html"]}


def add_contents(app, page, source):
    """Take the site's contents from the README's table of pages."""
    if page == root_doc:
        for part, links in re.findall(r"^\| (\w+) \| (\[.*) \|$", source[0], re.MULTILINE):
            pages = "\n".join(re.findall(r"\]\((.*?)\)", links))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {part}\n{pages}\n```\n"


def add_index(app, error):
    if error is None:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
