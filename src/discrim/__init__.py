"""Discriminant analysis: the statistics of SPSS and SAS, the interface of scikit-learn.

The public names are listed in `__init__.pyi`. Each loads on first use, so this import is quick.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
