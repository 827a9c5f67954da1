"""The package as a whole: what is installed, what is promised, and what an import costs."""

import ast
import configparser
import inspect
import subprocess
import sys
from enum import Enum
from importlib import import_module
from types import FunctionType, MethodType

import pytest

import mindrecord.dataset as ds
from mindrecord.inspection.audit.findings import Audit, Finding, RowId
from mindrecord.storage.upkeep.repair import Repair
from mindrecord.storage.upkeep.verify import Problem, Report
from tests.helpers import ROOT

PROMISED = ROOT / "tests" / "public_surface.txt"
PUBLIC = {
    "mindrecord": ["filter", "open"],
    "mindrecord.dataset": ["zip"],
    "mindrecord.dataset.config": [],
    "mindrecord.dataset.text": [],
    "mindrecord.dataset.transforms": [],
    "mindrecord.dataset.vision": [],
    "mindrecord.dtype": ["bool", "float", "int"],
}
NOT_CONSTRUCTED = {"BatchInfo", "Dataset", "Reader", "Writer"}
RESULTS = {
    "audit()": Audit,
    "audit().findings[]": Finding,
    "audit().findings[].rows[]": RowId,
    "repair()": Repair,
    "verify()[]": Report,
    "verify()[].problems[]": Problem,
}
PROTOCOLS = {"__iter__", "__len__", "__next__"}


def signature(function):
    """Names, order and defaults; annotations are no part of the promise."""
    found = inspect.signature(function)
    bare = [parameter.replace(annotation=found.empty) for parameter in found.parameters.values()]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def constructor(kind):
    """Python 3.10 would describe an inherited ``__new__``, where later ones take ``__init__``."""
    return MethodType(kind.__init__, kind) if inspect.isfunction(kind.__init__) else kind


def members(owner, seen, dunders=()):
    """Methods and properties. One that several classes inherit is listed once."""
    for name, member in inspect.getmembers(owner):
        item = getattr(member, "__func__", member)
        is_public = name[0] != "_" or name in dunders
        if is_public and isinstance(item, property | FunctionType) and item not in seen:
            seen.add(item)
            yield name if isinstance(item, property) else name + signature(item)


def base_first(name):
    return name != "Dataset", name.replace("IterSampler", "SamplerOfIterable")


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
                yield path if name in NOT_CONSTRUCTED else path + signature(constructor(value))
                yield from (f"{path}.{member}" for member in members(value, seen))


def returned_surface():
    """The members of what datasets and functions return, whose classes have no public name."""
    data = ds.NumpySlicesDataset([1])
    iterators = {
        "__iter__": iter(data),
        "create_dict_iterator": data.create_dict_iterator(),
        "create_tuple_iterator": data.create_tuple_iterator(),
    }
    returned = {maker: type(iterator) for maker, iterator in iterators.items()}
    others = {"to_torch": outline_of_torch_dataset(), "profile": type(data.profile())}
    mixed = vars(type(ds.mix([data], [1], 1)))
    yield from (f"mindrecord.dataset.mix().{n}{signature(mixed[n])}" for n in mixed if n[0] != "_")
    for maker, kind in (returned | others).items():
        for member in [*members(kind, set(), PROTOCOLS), *getattr(kind, "__match_args__", ())]:
            yield f"mindrecord.dataset.Dataset.{maker}().{member}"
    for maker, kind in RESULTS.items():
        fields = kind._fields if kind is RowId else kind.__dataclass_fields__
        yield from (f"mindrecord.{maker}.{name}" for name in [*fields, *members(kind, set())])


def outline_of_torch_dataset():
    """The class as its source defines it, without the base that only PyTorch has."""
    module = ast.parse((ROOT / "mindrecord/frameworks/pytorch/dataset.py").read_text())
    [definition] = (node for node in module.body if getattr(node, "name", "") == "TorchDataset")
    definition.bases, namespace = [], {}
    exec(f"from __future__ import annotations\n{ast.unparse(definition)}", namespace)
    return namespace[definition.name]


def test_the_public_surface_is_the_promised_one():
    """A line may be added to the list, or gain an optional argument. None may go."""
    assert [*surface(), *returned_surface()] == PROMISED.read_text().splitlines()


@pytest.mark.parametrize("module", ["mindrecord", "mindrecord.dataset"])
def test_lazy_names_behave_as_ordinary_ones(module):
    package, starred = import_module(module), {}
    exec(f"from {module} import *", starred)
    assert not starred.keys() & {"filter", "open", "zip"}
    assert {*package.__all__, *PUBLIC[module]} <= set(dir(package))
    assert all(hasattr(package, name) for name in dir(package))
    assert not hasattr(package, "misspelt")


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
        ("from mindrecord.cli import main; main(['-h'], standalone_mode=False)", set()),
        ("from mindrecord.cli import main; main(['convert', '-h'], standalone_mode=False)", set()),
    ],
)
def test_heavy_packages_load_only_when_needed(code, absent):
    heavy = {"pyarrow", "google.protobuf", "PIL", "cv2", "torch", "ray", "cryptography", *absent}
    listing = f"{code}; import sys; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", listing], text=True)
    assert not heavy & set(printed.splitlines()[-1].split())
