"""Rewrites the pages in api/ from the docstrings: python docs/make_api.py."""

import ast
import inspect
import re
from collections import defaultdict
from itertools import takewhile
from pathlib import Path
from pkgutil import resolve_name
from textwrap import dedent, fill
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "docs/api"
SURFACE = ROOT / "tests/public_surface.txt"
#: Each page's title, and the modules that it describes.
PAGES = {
    "mindrecord.md": ("writing, reading and curating", ["mindrecord"]),
    "dataset.md": ("the loader", ["mindrecord.dataset", "mindrecord.dataset.config"]),
    "operators.md": (
        "operators and types",
        [f"mindrecord.dataset.{name}" for name in ("transforms", "vision", "text")]
        + ["mindrecord.dtype"],
    ),
}
#: The classes of results, which have no public name. They are read from their source, because
#: one of them cannot be imported without PyTorch.
RESULTS = {
    "audit()": "inspection/audit/findings.py:Audit",
    "audit().findings[]": "inspection/audit/findings.py:Finding",
    "audit().findings[].rows[]": "inspection/audit/findings.py:RowId",
    "repair()": "storage/upkeep/repair.py:Repair",
    "verify()[]": "storage/upkeep/verify.py:Report",
    "verify()[].problems[]": "storage/upkeep/verify.py:Problem",
    "mix()": "dataset/_mix.py:MixDataset",
    "Dataset.__iter__()": "pipeline/iterators.py:DatasetIterator",
    "Dataset.create_dict_iterator()": "pipeline/iterators.py:DatasetIterator",
    "Dataset.create_tuple_iterator()": "pipeline/iterators.py:DatasetIterator",
    "Dataset.to_torch()": "frameworks/pytorch/dataset.py:TorchDataset",
    "Dataset.profile()": "pipeline/profiling.py:Profile",
}
HEAD = """# Python API: {}

<!-- docs/make_api.py writes this page from the docstrings. -->

The reference has three pages: [`mindrecord`](mindrecord.md), [the loader](dataset.md) and
[operators](operators.md). In the examples, `ds` is `mindrecord.dataset`, `out` is the folder that
`mindrecord convert fixtures/shapes out` writes, and `data` is `mindrecord.open("out", "train")`."""


class Entry(NamedTuple):
    #: Within its module, such as ``Reader.take`` or ``audit().rows``.
    name: str
    #: A signature, or the members of an enumeration.
    rest: str
    #: None for a constant or a module, which the page only names.
    doc: str | None
    value: object = None


def entries():
    """By module, an entry for each public name."""
    modules = sorted((name for _, names in PAGES.values() for name in names), key=len, reverse=True)
    found = defaultdict(list)
    for line in SURFACE.read_text("utf-8").splitlines():
        path, rest = re.fullmatch(r"((?:\w+(?:\(\))?(?:\[\])?\.)+\w+)(.*)", line).groups()
        module = next(name for name in modules if path.startswith(f"{name}."))
        name = path.removeprefix(f"{module}.")
        rest = re.sub(r"<(\w+\.\w+): [^>]*>|<class '(.*?)'>", r"\1\2", rest)
        rest = re.sub(r"^\((self|cls)(, /)?(, )?", "(", rest)
        owner, _, member = name.rpartition(".")
        if "(" not in owner:
            value = resolve_name(path)
            found[module].append(Entry(name, rest, docstring(value), value))
        elif not member.startswith("__"):
            found[module].append(Entry(name, rest, member_docstring(RESULTS[owner], member)))
    return found


def docstring(value):
    if inspect.isclass(value):  # Its own: that of a base would describe something else.
        return inspect.cleandoc(value.__doc__ or "")
    if inspect.isroutine(value) or isinstance(value, property):
        return inspect.getdoc(value) or ""
    return None


def member_docstring(place, member):
    """A method's docstring, or the ``#:`` comment above a field."""
    file, _, name = place.partition(":")
    source = (ROOT / "mindrecord" / file).read_text("utf-8")
    (owner,) = (node for node in ast.parse(source).body if getattr(node, "name", "") == name)
    for node in owner.body:
        if isinstance(node, ast.FunctionDef) and node.name == member:
            return ast.get_docstring(node) or ""
        if isinstance(node, ast.AnnAssign) and node.target.id == member:
            above = map(str.strip, reversed(source.splitlines()[: node.lineno - 1]))
            comment = list(takewhile(lambda line: line.startswith("#: "), above))
            return " ".join(line[3:] for line in reversed(comment))
    return ""


def markdown(doc):
    """The sections of a docstring become lists, and its example a block that the tests run."""
    doc = re.sub(r"``.*?``|[<*]", lambda m: m[0][1:-1] if m[0][0] == "`" else f"\\{m[0]}", doc)
    return re.sub(r"^(Args|Returns|Raises):\n((?: +.*\n?)+)", _section, doc, flags=re.M)


def _section(match):
    title, body = match[1], re.sub(r"\n +", " ", dedent(match[2]))
    if title == "Returns":
        return f"**Returns:** {body}"
    return re.sub(
        r"^(\S+): ", r"- `\1`: " if title == "Args" else r"- Raises `\1`: ", body, flags=re.M
    )


def described(entry):
    text, _, example = entry.doc.partition("\nExample:\n")
    blocks = [f"{'####' if '.' in entry.name else '###'} {entry.name}"]
    if entry.rest.startswith("("):
        call = fill(entry.name.rpartition(".")[2] + entry.rest, 96, subsequent_indent="    ")
        blocks.append(f"```\n{call}\n```")
    blocks.append(markdown(text).strip())
    if entry.rest.startswith(":"):
        blocks.append(f"Members: {listed(entry.rest[2:].split(', '))}.")
    return blocks + ([f"```pycon\n{dedent(example).strip()}\n```"] if example else [])


def listed(names):
    return fill(", ".join(f"`{name}`" for name in names), 100)


def heirs(entry, classes):
    """The other classes that share a method, which the list of public names has only once."""
    owner, _, member = entry.name.rpartition(".")
    if owner in ("", "Dataset"):
        return []
    return [n for n, kind in classes if n != owner and getattr(kind, member, None) is entry.value]


def module_reference(module, own, earlier):
    """``earlier`` has, by identity, the full names of the classes that are described already."""
    classes = [(each.name, each.value) for each in own if inspect.isclass(each.value)]
    blocks, errors, results, no_effect = [], defaultdict(list), defaultdict(list), []
    constants, aliases = [], defaultdict(list)
    for entry in sorted(own, key=lambda each: (not each.name[0].islower(), each.name.split("."))):
        if entry.doc is None:
            constants.append(entry.name)
        elif "(" in entry.name:
            owner, _, member = entry.name.rpartition(".")
            text = " ".join(markdown(entry.doc).split())
            results[owner].append(f"| `{member}{entry.rest}` | {text} |")
        elif inspect.isclass(entry.value) and issubclass(entry.value, BaseException):
            errors[" ".join(markdown(entry.doc).split())].append(f"`{entry.name}`")
        elif entry.doc.startswith("Has no effect."):
            no_effect.append(entry.name)
        elif earlier.setdefault(id(entry.value), module) != module:
            aliases[earlier[id(entry.value)]].append(entry.name)
        else:
            blocks += described(entry)
            if others := heirs(entry, classes):
                blocks.append(f"These classes have it too:\n{listed(others)}.")
    head = [f"## {module}"]
    if constants:
        head.append(f"Constants and modules:\n{listed(constants)}.")
    head += [f"The same as in `{other}`:\n{listed(names)}." for other, names in aliases.items()]
    if no_effect:
        head.append(f"Accepted for MindSpore's scripts, with no effect:\n{listed(no_effect)}.")
    return head + blocks + result_tables(results) + error_table(errors)


def result_tables(results):
    makers = defaultdict(list)
    for maker, rows in results.items():
        makers["\n".join(["| Member | Meaning |", "| --- | --- |", *rows])].append(maker)
    blocks = ["### Results", "`[]` stands for an item of a list or a dict."] if results else []
    for table, names in makers.items():
        blocks += [f"{listed(names)}:", table]
    return blocks


def error_table(errors):
    rows = [f"| {', '.join(names)} | {doc} |" for doc, names in errors.items()]
    table = "\n".join(["| Class | Meaning |", "| --- | --- |", *rows])
    return ["### Errors and warnings", table] if errors else []


def current_pages():
    """The text of each page, by its path."""
    found, earlier, pages = entries(), {}, {}
    for name, (title, modules) in PAGES.items():
        blocks = [HEAD.format(title)]
        for module in modules:
            blocks += module_reference(module, found[module], earlier)
        pages[FOLDER / name] = "\n\n".join(blocks) + "\n"
    return pages


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in current_pages().items():
        path.write_text(text, "utf-8")
