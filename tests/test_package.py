"""The package as a whole: what is installed, what is promised, and what an import costs."""

import configparser
import inspect
import subprocess
import sys
from enum import Enum
from importlib import import_module
from types import FunctionType

import pytest

from tests.helpers import ROOT

PROMISED = ROOT / "tests" / "public_surface.txt"
PUBLIC = {
    "mindrecord": ["open"],
    "mindrecord.dataset": ["zip"],
    "mindrecord.dataset.config": [],
    "mindrecord.dataset.text": [],
    "mindrecord.dataset.transforms": [],
    "mindrecord.dataset.vision": [],
    "mindrecord.dtype": ["bool", "float", "int"],
}
NOT_CONSTRUCTED = {"BatchInfo", "Dataset", "Reader", "Writer"}


def signature(function):
    """Names, order and defaults; annotations are no part of the promise."""
    found = inspect.signature(function)
    bare = [parameter.replace(annotation=found.empty) for parameter in found.parameters.values()]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def members(owner, seen):
    """Methods and properties. One that several classes inherit is listed once."""
    for name, member in inspect.getmembers(owner):
        item = getattr(member, "__func__", member)
        if name[0] != "_" and isinstance(item, property | FunctionType) and item not in seen:
            seen.add(item)
            yield name if isinstance(item, property) else name + signature(item)


def base_first(name):
    return name != "Dataset", name


def surface():
    seen = set()
    for module, unstarred in PUBLIC.items():
        for name in sorted([*import_module(module).__all__, *unstarred], key=base_first):
            value, path = getattr(import_module(module), name), f"{module}.{name}"
            if not inspect.isclass(value) or issubclass(value, BaseException):
                yield path + (signature(value) if inspect.isfunction(value) else "")
            elif issubclass(value, Enum):
                yield f"{path}: {', '.join(value.__members__)}"
            else:
                yield path if name in NOT_CONSTRUCTED else path + signature(value)
                yield from (f"{path}.{member}" for member in members(value, seen))


def test_the_public_surface_is_the_promised_one():
    """A line may be added to the list, or gain an optional argument. None may go."""
    assert list(surface()) == PROMISED.read_text().splitlines()


def test_every_package_is_listed():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    folders = [
        path.parent
        for top in ("mindrecord", "cli", "converters")
        for path in (ROOT / top).rglob("__init__.py")
    ]
    found = {
        ".".join(folder.relative_to(ROOT).parts).removeprefix("mindrecord") for folder in folders
    }
    assert set(config["options"]["packages"].split()) == {
        f"mindrecord.{name.lstrip('.')}".rstrip(".") for name in found
    }


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import mindrecord", {"numpy"}),
        ("import mindrecord; mindrecord.open, mindrecord.FileWriter", set()),
        ("from mindrecord.dataset import MindDataset, text, transforms, vision", set()),
        ("import mindrecord.cli.commands.count", set()),
    ],
)
def test_heavy_packages_load_only_when_needed(code, absent):
    heavy = {"pyarrow", "google.protobuf", "PIL", "cv2", "torch", "ray", "cryptography", *absent}
    listing = f"{code}; import sys; print(*sys.modules)"
    assert not heavy & set(
        subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    )
