"""Find the hidden modes of a human controller, each mode's control law, and how sure we can be."""

import lazy_loader as _lazy_loader

# The names in `__init__.pyi` load on first use, so that `steersman --help` imports no numerical library.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
