"""Step-level training data for math reasoning models, by code-augmented tree search.

Each command of the CLI is a function here. `__init__.pyi` lists the public names, and each is
imported on first use, so that importing the package costs almost nothing.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
