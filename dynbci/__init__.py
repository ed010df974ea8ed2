"""Simulate, fit and compare dynamic Bayesian causal-inference observers."""

import lazy_loader

__version__ = "0.3.1"

# The public names stand in __init__.pyi and load on first use, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
