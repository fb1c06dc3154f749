"""Sphinx settings. Build with: python -m sphinx -W docs build/docs"""

from importlib.metadata import version as installed_version

project = "skhocc"
author = "the skhocc developers"
copyright = f"2027, {author}"
release = installed_version("skhocc")

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
html_theme = "furo"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
templates_path = ["templates"]
exclude_patterns = ["templates"]
default_role = "literal"
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),
    "download_all_examples": False,
    "write_computation_times": False,
}
