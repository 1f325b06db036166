"""Tell from its behaviour which rule a piece of code follows, and where it goes wrong.

Names are imported on first use, so that the child process needs only NumPy and Gymnasium.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
