"""Installs the hook before a script's first line, and in the Pythons that the script starts."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

if __name__ == "sitecustomize":
    sys.path.remove(os.path.dirname(__file__))
    if find_spec("mindrecord"):  # A child may be the Python of another environment.
        from mindrecord.frameworks.mindspore import hook

        if hook.VARIABLE in os.environ:
            hook.install(strict=os.environ[hook.VARIABLE] == "strict")

    # The environment may have a module of this name too, which this one has hidden.
    ours = sys.modules.pop(__name__)
    if find_spec(__name__):
        import_module(__name__)
    sys.modules.setdefault(__name__, ours)
