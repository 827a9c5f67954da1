"""The package as users get it: built, installed in new environments, and run outside the clone."""

import json
import os
import shutil
import subprocess
import zipfile
from hashlib import sha256
from pathlib import Path

import pytest

import mindrecord
from tests.helpers import FIXTURES, ROOT, unavailable
from tests.tfrecords import numbered, write_records

pytestmark = pytest.mark.installs

CORE_BYTES = 350 * 10**6
EPOCH = """
import hashlib, json, numpy, mindrecord.dataset as ds

ds.config.set_seed(1)
data = ds.MindDataset("out/train.mindrecord", ["file_name", "image", "label"], shuffle=True)
rows = [
    [str(row["file_name"]), hashlib.sha256(row["image"].tobytes()).hexdigest(), int(row["label"])]
    for row in data.create_dict_iterator(num_epochs=1, output_numpy=True)
]
print(json.dumps({"rows": rows, "numpy": numpy.__version__, "home": ds.__file__}))
"""


def call(*command, cwd=None, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=inherited | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def find_python(version):
    candidates = [shutil.which(f"python{version}")]
    if shutil.which("pyenv"):
        versions = Path(call("pyenv", "root").strip(), "versions")
        candidates += versions.glob(f"{version}.*/bin/python")
    for python in filter(None, candidates):
        # pyenv puts a name on PATH even for a version that is not selected.
        if subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return python
    return unavailable(f"Python {version} is neither on PATH nor in pyenv")


def new_environment(python, folder, *packages, **variables):
    call(python, "-m", "venv", folder)
    call(folder / "bin" / "pip", "install", "--quiet", *packages, **variables)
    return folder / "bin"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The work tree as it is now, without ignored files, in a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.split("\0")):
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]:
        call(*git, *arguments)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """For Python 3.13. ``build`` makes the sdist first, and the wheel from that."""
    folder = tmp_path_factory.mktemp("wheel")
    tools = new_environment(find_python("3.13"), folder / "tools", "build")
    call(tools / "python", "-m", "build", "--outdir", folder, repository)
    (path,) = folder.glob("*.whl")
    return path


def check_main_job(programs, folder, kernel, numpy):
    def command(*arguments):
        return call(programs / "mindrecord", *arguments, cwd=folder)

    shapes = FIXTURES / "shapes"
    images = sorted(shapes.glob("train/*/*"))
    classes = sorted({path.parent.name for path in images})
    assert f"kernel: {kernel}" in command("--version")
    command("convert", shapes, "out")
    assert int(command("count", "out")) == len(list(shapes.glob("*/*/*")))

    epoch = json.loads(call(programs / "python", "-c", EPOCH, cwd=folder))
    assert Path(epoch["home"]).is_relative_to(programs.parent)
    assert epoch["numpy"].startswith(numpy)
    expected = [
        [sha256(path.read_bytes()).hexdigest(), classes.index(path.parent.name)] for path in images
    ]
    assert [row[1:] for row in sorted(epoch["rows"])] == expected
    assert epoch["rows"] != sorted(epoch["rows"])


def test_the_wheel_holds_every_module_and_nothing_else_at_the_top(wheel, repository):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    homes = {"mindrecord": "", "cli": "mindrecord/", "converters": "mindrecord/"}
    tracked = call("git", "ls-files", *homes, cwd=repository).splitlines()
    wanted = {
        homes[name.partition("/")[0]] + name
        for name in tracked
        if not name.endswith((".c", ".h")) and not (repository / name).is_symlink()
    }
    assert wanted - names == set()
    assert {name.partition("/")[0] for name in names if ".dist-info/" not in name} == {"mindrecord"}


def test_the_wheel_on_python_3_13_with_numpy_2(wheel, tmp_path):
    programs = new_environment(find_python("3.13"), tmp_path / "env", wheel)
    files = [path for path in programs.parent.rglob("*") if not path.is_symlink()]
    size = sum(path.stat().st_size for path in files)
    print(f"The core install takes {size / 10**6:.0f} MB.")
    assert size < CORE_BYTES
    check_main_job(programs, tmp_path, kernel="compiled", numpy="2.")


def test_a_git_url_on_python_3_10_with_numpy_1_26_with_and_without_a_compiler(repository, tmp_path):
    url = f"git+{repository.as_uri()}"
    programs = new_environment(find_python("3.10"), tmp_path / "env", url, "numpy==1.26.*")
    check_main_job(programs, tmp_path, kernel="compiled", numpy="1.26.")

    shutil.rmtree(tmp_path / "out")
    reinstall = ["install", "--quiet", "--force-reinstall", "--no-deps", "--no-cache-dir", url]
    call(programs / "pip", *reinstall, CC=str(tmp_path / "no-such-compiler"))
    check_main_job(programs, tmp_path, kernel="NumPy", numpy="1.26.")


@pytest.mark.parametrize("extras", ["", "[crypto,text,vision]"])
def test_the_pins_of_the_ascend_toolkit_stay(repository, tmp_path, extras):
    pins = {"numpy==1.24.4", "protobuf==3.20.3"}
    programs = new_environment(find_python("3.10"), tmp_path / "env", *pins)
    call(programs / "pip", "install", "--quiet", f"{repository}{extras}")
    assert pins <= set(call(programs / "pip", "freeze").splitlines())
    check_main_job(programs, tmp_path, kernel="compiled", numpy="1.24.4")

    (tmp_path / "rows.csv").write_text("n\n7\n")
    for source in tmp_path / "rows.csv", write_records(tmp_path / "rows.tfrecord", numbered([7])):
        call(programs / "mindrecord", "convert", source, tmp_path / source.suffix[1:])
        assert list(mindrecord.open(tmp_path / source.suffix[1:])) == [{"n": 7}]
