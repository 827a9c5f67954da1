"""The other module paths by which scripts reach MindSpore's names."""

import sys


def add_aliases(package: str, *paths: str, of: str | None = None) -> None:
    """Let each of ``paths`` below ``package`` be imported as the module ``of``, by default itself.

    A parent comes before its children.
    """
    module = sys.modules[of or package]
    for path in paths:
        parent, _, name = f"{package}.{path}".rpartition(".")
        sys.modules[f"{parent}.{name}"] = module
        setattr(sys.modules[parent], name, module)
