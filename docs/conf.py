"""Sphinx settings: ``sphinx-build -W docs docs/_build``."""

# This import fails once torch is mocked.
import scipy.stats  # noqa: F401

project = "qfit"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
exclude_patterns = ["_build", "tables"]
html_theme = "furo"
html_title = "qfit"
html_show_copyright = False
autodoc_default_options = {"members": True, "inherited-members": "tuple, str, BaseException"}
# A mock has no `|`, so the modules that use these postpone their annotations.
autodoc_mock_imports = ["arch", "array_api_compat", "jax", "torch"]
autodoc_typehints = "none"
numpydoc_show_class_members = False
default_role = "code"
myst_heading_anchors = 3
