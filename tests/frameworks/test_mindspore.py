"""Scripts for MindSpore, in an environment where it and this package are installed side by side."""

import re
import subprocess
from textwrap import dedent

import numpy as np
import pytest
from PIL import Image

import mindrecord
from tests.dataset.operators.checks import assert_same, noise
from tests.helpers import FIXTURES, ROOT, unavailable, write
from tests.manual.inputs import prepare
from tests.manual.runner import code_of, run_page

pytestmark = pytest.mark.compat

PYTHON = ROOT / ".venv-projects/bin/python"
SCRIPTS = ROOT / "tests/frameworks/scripts"
PLAIN, RUN, STRICT = [], ["-m", "mindrecord", "run"], ["-m", "mindrecord", "run", "--strict"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    if not PYTHON.exists():
        unavailable("the projects are not installed; run `make test-compat`")
    folder = tmp_path_factory.mktemp("data")
    mindrecord.convert(FIXTURES / "shapes", folder / "out", shards=1)
    (folder / "shapes").symlink_to(FIXTURES / "shapes")
    tokens = [{"input_ids": ids} for ids in noise(26, 9).astype(np.int64) % 16]
    write(
        folder / "tokens/data.mindrecord", tokens, {"input_ids": {"type": "int64", "shape": [-1]}}
    )
    for kind in "images", "labels":
        (folder / "yolo" / kind).mkdir(parents=True)
    for n in range(10):
        Image.fromarray(noise(40 + 3 * n, 70, 3, seed=n)).save(folder / f"yolo/images/{n}.png")
        (folder / f"yolo/labels/{n}.txt").write_text(f"{n} 0.5 0.4 0.{n + 30} 0.5\n")
    return folder


def finished(how, *words, folder, status=0):
    command = [PYTHON, *how, *map(str, words)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr[-4000:]
    return done


@pytest.fixture
def script(data, tmp_path):
    """Runs code that makes its own assertions, and gives the lines that name a fallback."""

    def run(code, how=STRICT, status=0):
        (tmp_path / "script.py").write_text(dedent(code))
        done = finished(how, tmp_path / "script.py", folder=data, status=status)
        return done.stderr if status else re.findall(r"mindrecord: (\S+) falls", done.stderr)

    return run


def training(how, order, data):
    printed = finished(how, SCRIPTS / "train_mindspore.py", "out", order, folder=data).stdout
    return re.findall("trained (.*)", printed)


def test_a_script_trains_to_the_same_weights(data):
    theirs = training(PLAIN, "in order", data)
    assert [line.split()[0] for line in theirs] == ["18"] * 3
    assert training(STRICT, "in order", data) == theirs
    shuffled = training(STRICT, "shuffled", data)
    assert training(STRICT, "shuffled", data) == shuffled != theirs


def test_mindformers_reads_the_packs_of_the_guide(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page("docs/language-models.md", names=prepare("docs/language-models.md"))
    settings = code_of("docs/language-models.md", "mindformers")
    (tmp_path / "train.yaml").write_text(settings.replace("batch_size: 4", "batch_size: 1"))
    code = """
        from mindformers.dataset import build_dataset
        from mindformers.tools.register import MindFormerConfig

        task = MindFormerConfig("train.yaml").train_dataset_task
        for ids, labels in build_dataset(task).create_tuple_iterator(output_numpy=True):
            print("read", ids.shape, ids[0, :8].tolist(), labels[0, :5].tolist())
    """
    printed = finished(PLAIN, "-c", dedent(code), folder=tmp_path).stdout
    assert "read (1, 2049) [4, 1, 3, 9, 2, 5, 9, 0] [-100, -100, 3, 9, -100]" in printed


@pytest.mark.parametrize("project", ["mindcv", "mindyolo", "mindformers"])
def test_public_projects_run_as_they_are(data, tmp_path, project):
    made = {}
    for how, package in (PLAIN, "mindspore"), (STRICT, "mindrecord"):
        output = tmp_path / f"{package}.npz"
        done = finished(how, SCRIPTS / "projects.py", project, data, output, folder=tmp_path)
        assert f"made by {package}" in done.stdout
        made[package] = np.load(output)
    assert list(made["mindrecord"]) == list(made["mindspore"])
    for name, expected in made["mindspore"].items():
        found = made["mindrecord"][name]
        if name.startswith("random") and not name.endswith("size"):
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        else:  # Bicubic pixels may be one level apart, which is 0.018 once normalized.
            assert_same(found, expected, 0.018 * name.startswith("one rank"))


NAMES = """
    import importlib, pickle
    import mindspore, mindspore.dataset.vision.transforms as deep
    import mindspore.dataset.vision.c_transforms as c_vision
    from mindspore.dataset.vision import py_transforms, Inter
    from mindspore.dataset import *
    from mindspore.dataset import context
    from mindspore.dataset.engine.datasets import BatchDataset
    from mindspore.dataset.vision.py_transforms_util import is_pil
    from mindspore.mindrecord.filewriter import FileWriter
    from mindspore.mindrecord.common.exceptions import ParamValueError
    import mindrecord, mindrecord.dataset as ours

    assert MindDataset is mindspore.dataset.MindDataset is ours.MindDataset
    assert deep.Resize is c_vision.Resize is ours.vision.Resize and Inter is ours.vision.Inter
    assert FileWriter is mindspore.FileWriter is mindrecord.FileWriter
    assert ParamValueError is mindrecord.ParamValueError and context is mindspore.context
    assert importlib.import_module("mindspore.dataset.text.utils").Vocab is ours.text.Vocab
    assert mindspore.dataset.vision.Joint is ours.vision.Joint and py_transforms.Decode().to_pil
    assert isinstance(ours.NumpySlicesDataset([1]).batch(1), BatchDataset) and not is_pil(1)
    assert pickle.loads(pickle.dumps(deep.Resize(3))).size == 3
    for module in mindspore.dataset, deep:
        assert all(getattr(module, name) is not ... for name in dir(module))
"""


@pytest.mark.parametrize(
    ("first", "how"),
    [
        ("", STRICT),
        ("import mindrecord; mindrecord.patch_mindspore(strict=True)", PLAIN),
        (
            "import mindspore, mindspore.dataset as early, mindrecord; mindspore.set_seed(9);"
            "mindrecord.patch_mindspore(); mindrecord.patch_mindspore();"
            "assert early.Dataset is mindrecord.dataset.Dataset;"
            "assert mindrecord.dataset.config.get_seed() == 9",
            PLAIN,
        ),
    ],
    ids=["run", "before", "after"],
)
def test_every_way_of_importing_gives_ours(script, first, how):
    assert script(first + dedent(NAMES), how) == []


def test_iterators_and_operators_speak_mindspore(script):
    script("""
        import os
        os.environ["GLOG_v"] = "3"
        import multiprocessing, numpy as np, mindspore as ms, mindspore.dataset as ds
        from mindspore.dataset import transforms, vision

        def loader_of_child():
            import mindspore.dataset
            return mindspore.dataset.Dataset.__module__

        class Source:
            def __len__(self):
                return 4
            def __getitem__(self, index):
                return ms.Tensor([index.item()]), f"row {index}", {"n": np.array(index)}

        if __name__ == "__main__":
            rows = {3: 0, 1: 0}
            data = ds.GeneratorDataset(Source(), ["x", "s", "d"], sampler=rows, shuffle=False)
            data = data.map(transforms.TypeCast(ms.float16), "x").batch(2)
            ((x, s, d),) = data
            assert (type(x), x.dtype, x.tolist()) == (ms.Tensor, ms.float16, [[3], [1]])
            assert s.tolist() == ["row 3", "row 1"] and type(d["n"]) is ms.Tensor
            assert type(next(data.create_dict_iterator(output_numpy=True))["x"]) is np.ndarray
            twice = data.create_tuple_iterator(num_epochs=2)
            assert [len(list(twice)) for _ in range(2)] == [1, 1]
            try:
                next(twice)
            except RuntimeError:
                pass
            else:
                raise AssertionError("a third epoch")

            rows = np.arange(4000 * 500, dtype=np.float32).reshape(4000, -1)
            kept = list(ds.NumpySlicesDataset(rows, shuffle=False).batch(8))
            assert (np.concatenate([batch.asnumpy() for (batch,) in kept]) == rows).all()

            image = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
            assert (vision.HorizontalFlip()(ms.Tensor(image)) == image[:, ::-1]).all()
            assert vision.ToTensor(ms.float16)(ms.Tensor(image)).dtype == np.float16
            (planes,) = transforms.Compose([vision.ToPIL(), vision.ToTensor()])(image)
            assert planes.shape == transforms.Compose([vision.ToTensor()])(image).shape
            pairs = ds.NumpySlicesDataset(([1], [2]))
            pairs = pairs.flat_map(lambda a, b: ds.NumpySlicesDataset([a + b]))
            assert [int(n) for (n,) in pairs] == [3]

            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.apply(loader_of_child).startswith("mindrecord.")
    """)


def test_what_we_lack_comes_from_mindspore(script):
    named = script(
        """
        import numpy as np, mindspore as ms, mindspore.dataset as ds
        from mindspore.dataset import audio, text, transforms, vision
        from mindspore.dataset.vision import Inter

        def epochs(operation):
            ms.set_seed(1)
            images = ds.NumpySlicesDataset(np.full((16, 4, 4, 3), 128, np.uint8), shuffle=False)
            data = images.map(operation, num_parallel_workers=2)
            return [row[0].asnumpy().tobytes() for _ in range(2) for row in data]

        lighting = vision.RandomLighting(0.9)
        for operation in lighting, lambda image: lighting(image):
            assert len(set(epochs(operation))) > 28 and epochs(operation) == epochs(operation)
        assert ds.config.get_seed() == 1

        image = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
        assert vision.ResizedCrop(0, 0, 2, 2, 6, Inter.NEAREST)(image)[2, 3, 0] == 3
        assert len(set(epochs(vision.UniformAugment([vision.Invert(), vision.Pad(1)], 1)))) == 3
        assert (crop := vision.Crop((0, 0), 2)).device("CPU") is crop
        assert audio.Gain(20.0)(np.ones(2, np.float32)).round().tolist() == [10, 10]

        def fake(**options):
            return ds.FakeImageDataset(6, (4, 4, 3), 100, **options)

        theirs = fake(sampler=ds.DistributedSampler(2, 1, shuffle=False))
        assert isinstance(theirs, ds.Dataset) and len(theirs) == 3
        steps = [vision.RandomCrop(2), vision.ToPIL(), vision.Resize(6), vision.ToTensor()]
        ((images, labels),) = theirs.map(steps, "image").batch(3)
        assert images.shape == (3, 3, 6, 6)

        class Backwards(ds.Sampler):
            def __iter__(self):
                return reversed(range(self.dataset_size))

        labels = [int(label) for _, label in fake(shuffle=False)]
        assert [int(label) for _, label in fake(sampler=Backwards())] == labels[::-1]
        ours = ds.NumpySlicesDataset({"n": np.arange(6)}, shuffle=False)
        assert [int(row[2]) for row in ds.zip((ours, fake(shuffle=False)))] == labels
        assert [int(row[2]) for row in fake().zip(ours)] == list(range(6))

        class Counter(ds.DSCallback):
            steps = 0
            def ds_step_end(self, context):
                Counter.steps += 1

        assert [int(n) for (n,) in ours.map(lambda n: n + 1, callbacks=Counter())] == [*range(1, 7)]
        assert Counter.steps == 6
        """,
        RUN,
    )
    assert named == [
        *(
            f"mindspore.dataset.vision.{n}"
            for n in ("RandomLighting", "ResizedCrop", "UniformAugment")
        ),
        "mindspore.dataset.audio.Gain",
        "mindspore.dataset.FakeImageDataset",
        "mindspore.dataset.DSCallback",
        "Dataset.map(callbacks=...)",
    ]


def test_strict_refuses_to_fall_back(script):
    code = "from mindspore.dataset import vision\nvision.RandomLighting()"
    assert "has no mindspore.dataset.vision.RandomLighting" in script(code, status=1)


def test_sink_mode_goes_through_mindspores_queue(script):
    """On a CPU the queue takes the rows and drops them, so this watches what goes in."""
    script("""
        import sys, time, numpy as np, mindspore as ms, mindspore.dataset as ds
        from unittest import mock

        def pipeline(seen):
            ms.set_seed(2)
            data = ds.NumpySlicesDataset({"n": np.arange(12)}).batch(4)
            return data.map(lambda n: seen.append(n.tolist()) or n, num_parallel_workers=1)

        def wait_for(seen, count):
            deadline = time.monotonic() + 60
            while len(seen) < count and time.monotonic() < deadline:
                time.sleep(0.01)
            return seen[:count]

        data = pipeline(expected := [])
        assert [len(list(data)) for _ in range(3)] == [3] * 3

        queue = pipeline(seen := []).device_que()
        assert type(queue).__module__ == "mindspore.dataset.engine.datasets"
        queue.send(3)
        assert wait_for(seen, 9) == expected

        data = pipeline(seen := [])
        data.set_init_step(4)
        (queue := data.device_que()).send(2)
        assert wait_for(seen, 5) == expected[4:]

        # What only a device can do is left out.
        mock.patch("mindspore.graph.api._cell_graph_executor.init_dataset").start()
        helper = ms.DatasetHelper(pipeline(seen := []), True, epoch_num=3)
        assert helper.types_shapes() == ([ms.int64], [[4]])
        assert wait_for(seen, 13)[4:] == expected  # After two looks at the types and the shapes.
        sinking = sys.modules["mindspore.train.data_sink"]
        with mock.patch.object(sinking, "context", **{
            "get_context.return_value": "Ascend", "get_auto_parallel_context.return_value": 1
        }):
            ms.data_sink(print, data := pipeline(seen := []), sink_size=2)
        assert wait_for(seen, 13)[4:] == expected
        data.__transfer_dataset__.release()
    """)


def test_without_the_patch(script):
    script(
        """
        import sys, numpy as np, mindrecord, mindrecord.dataset as ds
        from mindrecord.dataset import transforms, vision

        with open("table.csv", "w") as file:
            file.write("n\\n7\\n")
        mindrecord.convert("table.csv", "table", overwrite=True)
        assert np.__version__ == "1.26.4" and mindrecord.open("table")[0] == {"n": 7}

        def pipeline():
            ds.config.set_seed(5)
            return ds.NumpySlicesDataset({"n": np.arange(400)}).batch(4)

        def epoch(batches):
            return [n.tolist() for (n,) in batches]

        ours = pipeline()
        expected = [epoch(ours) for _ in range(4)]
        assert "mindspore" not in sys.modules

        import mindspore as ms
        assert ms.dataset.MindDataset is not ds.MindDataset
        (cast,) = next(iter(ours.map(transforms.TypeCast(ms.float16))))
        assert type(cast) is np.ndarray and cast.dtype == np.float16

        real = pipeline().to_mindspore()
        assert isinstance(real, ms.dataset.GeneratorDataset)
        assert type(next(iter(real))[0]) is ms.Tensor
        assert (len(real), real.get_batch_size(), real.output_shapes()) == (100, 4, [[4]])
        assert [epoch(real) for _ in range(2)] == expected[:2]
        further = real.map(lambda n: n)
        assert (len(further), further.output_shapes()) == (100, [[4]])
        batches = further.create_tuple_iterator(num_epochs=2)
        assert [epoch(batches) for _ in range(2)] == expected[2:]
        odd = pipeline().filter(lambda n: n[0] % 2).to_mindspore()
        assert len(odd) == len(epoch(odd.map(lambda n: n)))

        ms.set_seed(1)
        images = ds.NumpySlicesDataset([np.arange(900, dtype=np.float32).reshape(30, 30)] * 8)
        assert len({row[0].tobytes() for row in images.map(ms.dataset.vision.RandomCrop(4))}) > 5
        """,
        PLAIN,
    )


def test_the_recipe_and_the_example(script, data):
    checks = "assert data.create_tuple_iterator().state_dict()['epoch'] == 3"
    script(code_of("docs/training.md", "mindspore") + checks, PLAIN)
    printed = finished(PLAIN, ROOT / "examples/feed_mindspore.py", "out", folder=data).stdout
    losses = [float(loss) for loss in re.findall(r"loss is (\S+)", printed)]
    assert len(losses) == 10
    assert losses[-1] < losses[0] / 2


def test_a_missing_value_is_an_error_that_names_its_column(script):
    code = f"""
        import mindspore as ms
        import mindspore.dataset as ds

        def error_of(rows):
            try:
                list(rows)
            except Exception as error:
                return str(error)

        path = "{FIXTURES}/versions/2-types/data.mindrecord"
        data = ds.MindDataset(path, ["ok", "u8", "score"], shuffle=False)
        ((ok, small, score),) = data.take(1).batch(1)
        assert (ok.dtype, small.dtype, score.asnumpy().tolist()) == (ms.bool_, ms.uint8, [0.25])
        theirs = data.batch(3).to_mindspore()
        for rows in data, theirs.create_tuple_iterator(), theirs.take(1):
            assert "column 'score' has a missing value" in error_of(rows)
    """
    script(code, RUN)
