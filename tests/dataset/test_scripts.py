"""The paths, classes and call forms that public projects use. None of this needs MindSpore."""

import copy
import threading
from importlib import import_module
from itertools import count

import numpy as np
import pytest
from PIL import Image

import mindrecord
import mindrecord.dataset as ds
from mindrecord import UsageError
from mindrecord.dataset import text, transforms, vision
from tests.dataset.operators.checks import assert_same, encode, noise
from tests.pipeline.numbered import files, ids, mind


def numbers(source=range(6), **options):
    return ds.GeneratorDataset(source, ["id"], **options)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("engine.MindDataset", ds.MindDataset),
        ("engine.datasets.BatchDataset", ds.BatchDataset),
        ("engine.datasets_user_defined.GeneratorDataset", ds.GeneratorDataset),
        ("engine.datasets_vision.ImageFolderDataset", ds.ImageFolderDataset),
        ("engine.samplers.IterSampler", ds.IterSampler),
        ("core.config.set_seed", ds.config.set_seed),
        ("transforms.transforms.TypeCast", transforms.TypeCast),
        ("transforms.py_transforms.RandomOrder", transforms.RandomOrder),
        ("vision.transforms.Resize", vision.Resize),
        ("vision.utils.Inter", vision.Inter),
        ("vision.py_transforms.ToTensor", vision.ToTensor),
        ("text.utils.Vocab", text.Vocab),
        ("text.transforms.Lookup", text.Lookup),
    ],
)
def test_module_paths(path, value):
    module, _, name = f"mindrecord.dataset.{path}".rpartition(".")
    assert getattr(import_module(module), name) is value
    assert eval(f"ds.{path}") is value


def test_the_operators_of_1_x():
    old, pixels = vision.py_transforms, noise(6, 8, 3)
    steps = [old.Decode(), old.CenterCrop(4), old.ToTensor(), old.Normalize([0, 0.5, 1], [1, 1, 2])]
    (found,) = transforms.py_transforms.Compose(steps)(encode(pixels, "PNG"))
    expected = (pixels[1:5, 2:6] / 255 - [0, 0.5, 1]) / [1, 1, 2]
    assert_same(found, np.float32(expected.transpose(2, 0, 1)), 1e-6)
    assert (old.Cutout(4, 40)(np.ones((3, 4, 4))) == 0).all()
    assert_same(transforms.py_transforms.OneHotOp(2)(np.array([1])), np.array([[0.0, 1]]))


def test_the_functions_on_pil_images():
    util, pixels = vision.py_transforms_util, noise(6, 8, 3) // 2
    image = util.to_pil(pixels)
    assert util.is_pil(image)
    for found, expected in [
        (util.decode(encode(pixels, "PNG")), pixels),
        (util.horizontal_flip(image), pixels[:, ::-1]),
        (util.vertical_flip(image), pixels[::-1]),
        (util.crop(image, 1, 2, 3, 4), pixels[1:4, 2:6]),
        (util.center_crop(image, 2), pixels[2:4, 3:5]),
        (util.pad(image, 1, 0, "edge"), np.pad(pixels, [(1, 1), (1, 1), (0, 0)], "edge")),
        (util.resize(image, 12, Image.Resampling.NEAREST), pixels.repeat(2, 0).repeat(2, 1)),
        (util.rotate(image, 90, vision.Inter.NEAREST, True, None, 0), np.rot90(pixels)),
        (util.adjust_brightness(image, 2), pixels * 2),
        (util.adjust_saturation(image, 0), util.grayscale(image, 3)),
        (util.hwc_to_chw(pixels), pixels.transpose(2, 0, 1)),
        (util.normalize(util.to_type(pixels, np.float32), [1], [2]), (np.float32(pixels) - 1) / 2),
    ]:
        assert_same(np.asarray(found), expected)


def test_methods_give_the_classes_that_scripts_ask_for():
    source = numbers(shuffle=False)
    mapped = source.map(lambda n: n + 1, callbacks=None)
    batched = mapped.batch(4, output_columns=["id"], per_batch_map=None)
    for data, kind, children in [
        (mapped, ds.MapDataset, [source]),
        (batched, ds.BatchDataset, [mapped]),
        (batched.repeat(2), ds.RepeatDataset, [batched]),
        (source + mapped, ds.ConcatDataset, [source, mapped]),
    ]:
        assert (type(data), data.children) == (kind, children)
    assert (source.children, source.source, batched.batch_size) == ([], range(6), 4)
    assert not hasattr(batched, "source")
    made = ds.RepeatDataset(ds.BatchDataset(ds.ConcatDataset([source, mapped]), 5, True), 2)
    assert ids(made) == [[0, 1, 2, 3, 4], [5, 1, 2, 3, 4]] * 2


def test_subclasses_that_call_init():
    class Indexed(ds.Dataset):
        def __init__(self):
            super().__init__()
            self.dataset_size = 3

        def __getitem__(self, index):
            return index * 2

    class Streamed(ds.Dataset):
        def __iter__(self):
            yield from (7, 8)

        def __len__(self):
            return 2

    class OwnSource(ds.GeneratorDataset):
        def __init__(self):
            self.source = self
            super().__init__(self.source, ["id"], shuffle=False)

        def __getitem__(self, index):
            return -index

        def __len__(self):
            return 3

    assert ids(numbers(Indexed(), shuffle=False)) == [0, 2, 4]
    assert ids(numbers(Streamed())) == [7, 8]
    assert ids(OwnSource().batch(3)) == [[0, -1, -2]]
    with pytest.raises(UsageError, match="Give it to GeneratorDataset"):
        Indexed().batch(2)


def test_subclasses_of_operators():
    class Doubled(transforms.PyTensorOperation):
        def _execute_py(self, value):
            return value * 2

    class Raised(transforms.TensorOperation):
        def __init__(self):
            super().__init__()

        def __call__(self, value):
            return value + 1

    assert ids(numbers(range(3), shuffle=False).map([Doubled(), Raised()])) == [1, 3, 5]
    assert isinstance(vision.Decode(), transforms.TensorOperation)


def test_a_new_source_reaches_what_is_built_on_it():
    data = numbers(shuffle=False)
    batches = data.batch(9)
    assert ids(batches) == [[0, 1, 2, 3, 4, 5]]
    data.source = [9, 8]
    assert ids(batches) == [[9, 8]]
    with pytest.raises(UsageError, match="__getitem__"):
        data.source = iter([1])


def test_a_copy_shares_the_users_source():
    class Locked(list):
        lock = None

    source = Locked([4, 5])
    source.lock = threading.Lock()
    assert ids(copy.deepcopy(numbers(source, shuffle=False).batch(2))) == [[4, 5]]
    once = numbers(n for n in (1, 2))
    assert ids(copy.deepcopy(once)) == ids(once) == [1, 2]


def test_a_declared_size_spares_the_count():
    data = numbers(count)
    data.dataset_size = 40
    assert (len(data), data.get_dataset_size(), data.dataset_size) == (40, 40, 40)
    assert mind(10).batch(4).dataset_size == 3


def test_a_sampler_with_only_getitem_and_len():
    class Evens:
        def __getitem__(self, index):
            return 2 * index

        def __len__(self):
            return 3

    class Derived(Evens, ds.Sampler):
        def __init__(self):
            super().__init__()

    assert ids(numbers(sampler=Evens())) == ids(numbers(sampler=Derived())) == [0, 2, 4]


@pytest.mark.parametrize("base", [object, ds.Sampler])
def test_a_sampler_whose_length_changes(base):
    class Growing(base):
        size = 1

        def __iter__(self):
            self.size += 1
            yield from range(self.size)

        def __len__(self):
            return self.size

    data = numbers(sampler=(sampler := Growing()))
    assert [(len(data), ids(data)) for _ in range(2)] == [(2, [0, 1]), (3, [0, 1, 2])]
    assert len(data) == 4
    sampler.size = 0
    assert ids(data) == [0]


def test_a_samplers_own_set_epoch_holds_after_a_count():
    class FromEpoch:
        epoch = 0

        def __iter__(self):
            return iter([self.epoch, self.epoch + 1])

    data = numbers(sampler=(sampler := FromEpoch()))
    assert len(data) == 2
    sampler.epoch = 3
    assert ids(data) == [3, 4]


def test_arguments_show_as_attributes():
    data = mind(num_shards=2, shard_id=1)
    assert (data.num_shards, data.shard_id, data.columns_list) == (2, 1, ["id"])
    assert data.sampler.shard_id == 1
    assert (data.batch(2, True).drop_remainder, data.repeat().count) == (True, -1)
    assert (numbers().column_names, data.map(abs).operations) == (["id"], [abs])


def test_an_iter_samplers_length_ends_the_epoch():
    class Endless:
        def __iter__(self):
            return (n % 2 for n in count())

        def __len__(self):
            return 3

    assert ids(numbers(sampler=ds.IterSampler(Endless()))) == [0, 1, 0]
    assert ids(numbers(sampler=ds.IterSampler(Endless(), num_samples=2))) == [0, 1]


@pytest.mark.parametrize("workers", [1, 2])
def test_batch_sampler_and_collate_fn(workers):
    chosen = [[5], [0, 1, 3], [2, 2]]
    data = numbers(batch_sampler=chosen, num_parallel_workers=workers)
    assert (len(data), ids(data), ids(data.repeat(2))) == (3, chosen, chosen * 2)
    summed = numbers(batch_sampler=chosen, collate_fn=lambda values: np.array([sum(values)]))
    assert ids(summed) == [[5], [4], [4]]
    with pytest.raises(UsageError, match="collate_fn needs a batch_sampler"):
        numbers(collate_fn=sum)
    with pytest.raises(TypeError, match="lists of row numbers"):
        ids(numbers(batch_sampler=[1, 2]))


def test_a_schema_names_a_generators_columns():
    schema = ds.Schema()
    schema.add_column("id", mindrecord.dtype.int32, [])
    schema.add_column("word", "string", [])
    data = ds.GeneratorDataset([(np.int32(4), "four")], schema=schema)
    assert list(data.create_dict_iterator()) == [{"id": 4, "word": "four"}]
    assert data.output_types() == [np.int32, np.str_]


def test_dicts_reach_per_batch_map():
    rows = [{"n": n, "sides": [n] * n, "name": None} for n in (1, 2)]

    def collate(samples, info):
        return [sample["n"] for sample in samples], [sum(sample["sides"]) for sample in samples]

    data = ds.GeneratorDataset(rows, ["sample"], shuffle=False)
    data = data.batch(2, per_batch_map=collate, output_columns=["n", "total"])
    assert [column.tolist() for column in next(iter(data))] == [[1, 2], [1, 4]]


def test_batch_takes_pad_info():
    data = numbers([np.array([1]), np.array([2, 3])], shuffle=False)
    assert ids(data.batch(2, pad_info={"id": ([3], -1)})) == [[[1, -1, -1], [2, 3, -1]]]


def test_set_init_step_goes_on_where_an_unbroken_run_would():
    ds.config.set_seed(3)
    unbroken = mind(20).batch(4)
    epochs = [ids(unbroken) for _ in range(4)]
    data = mind(20).batch(4)
    data.set_init_step(7)
    assert (data.get_init_step(), data.project("id").get_init_step(), len(data)) == (7, 7, 5)
    assert next(iter(data))[0].tolist() == epochs[1][2]
    batches = data.create_tuple_iterator(num_epochs=2)
    assert [[row[0].tolist() for row in batches] for _ in range(2)] == [epochs[1][2:], epochs[2]]
    assert ids(data) == epochs[3]


def test_an_int8_buffer_is_decoded():
    file = encode(noise(8, 8, 3))
    expected = vision.Decode()(file)
    assert_same(vision.Decode()(np.frombuffer(file, np.int8)), expected)
    data = ds.GeneratorDataset([np.frombuffer(file, np.int8)], ["image"]).map(vision.Decode())
    assert_same(data[0][0], expected)


def test_a_closed_reader_gives_no_more_rows():
    reader = mindrecord.FileReader(files())
    reader.close()
    assert list(reader.get_next()) == []
