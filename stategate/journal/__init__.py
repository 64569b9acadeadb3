"""The append-only, hash-chained record of every run.

The names are in `__init__.pyi`. Each is imported on first use, so that `runs` stays light.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
