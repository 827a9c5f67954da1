"""The per-element work: compiled where a compiler was found, else its twin in NumPy.

Call routines as ``kernel.active.gather(...)``, so that tests can swap the two. It imports
nothing else of the package.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mindrecord.kernel import twin as active
else:
    _compiled = os.environ.get("MINDRECORD_KERNEL") != "numpy" and find_spec(".compiled", __name__)
    active = import_module(".compiled" if _compiled else ".twin", __name__)

__all__ = ["active"]
