"""``CocoDataset``. tests/reference/test_coco.py holds it to MindSpore's."""

import pytest

import mindrecord
import mindrecord.dataset as ds
from mindrecord.errors import MindRecordWarning
from tests.sources.images.coco_samples import coco, every_task, thing
from tests.sources.images.samples import tree

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


def load(root, name, task, **options):
    file = every_task(root) / f"annotations/{name}_val2017.json"
    return ds.CocoDataset(root / "val2017", file, task, shuffle=False, **options)


def columns(dataset):
    rows = list(dataset.create_dict_iterator(num_epochs=1))
    return {name: [row[name].tolist() for row in rows] for name in list(rows[0])[1:]}


def test_detection_leaves_out_images_with_no_annotation_and_says_so(tmp_path):
    with pytest.warns(MindRecordWarning, match=r"1 of 3 images \(2.png\)"):
        dataset = load(tmp_path, "instances", "Detection", decode=True, extra_metadata=True)
    found = columns(dataset.rename("_meta-filename", "name"))
    assert found["name"] == ["5", "0"]
    assert found["bbox"][0] == [[1, 2, 3, 4]]
    assert (found["category_id"][1], found["iscrowd"][1]) == ([[7], [0], [7]], [[0], [1], [0]])
    assert [(cell.dtype, cell.shape) for cell in next(iter(dataset))] == [
        ("uint8", (6, 8, 3)),
        ("float32", (1, 4)),
        *[("uint32", (1, 1))] * 2,
    ]
    assert dataset.take(1).get_class_indexing() == {"dog": [7], "cat": [0], "unused": [3]}
    assert dataset.num_classes() is None
    dataset.save(str(tmp_path / "saved.mindrecord"))
    assert len(mindrecord.open(tmp_path / "saved.mindrecord")) == 2


def test_the_other_tasks(tmp_path):
    (lines,) = columns(stuff := load(tmp_path, "instances", "Stuff"))["segmentation"]
    assert (len(lines), lines[2]) == (3, [8, 3, 3, 3, 31, -1, -1, -1])
    with pytest.raises(NotImplementedError):
        stuff.get_class_indexing()
    assert columns(load(tmp_path, "person_keypoints", "Keypoint")) == {
        "keypoints": [[[1, 2, 2, 3.5, 4, 1], [0, 0, 0, 2, 2, 2]]],
        "num_keypoints": [[[2], [1]]],
    }
    panoptic = load(tmp_path, "panoptic", "Panoptic")
    assert columns(panoptic)["area"] == [[[6], [12]]]
    assert panoptic.get_class_indexing() == {"dog": [7, 1], "cat": [0, 0], "unused": [3, 1]}
    captions = columns(load(tmp_path, "captions", "Captioning"))["captions"]
    assert captions == [[["a dog"]], [['un "café"'], ["two"]]]


@pytest.mark.parametrize(
    ("task", "things", "message"),
    [
        ("Detection", [thing(9)], r"annotations\[0\]: no image has its image_id, 9"),
        ("Detection", [thing(1, 9)], "no category has its category_id, 9"),
        ("Detection", [], "no image with an annotation"),
        ("Stuff", [thing(segmentation={"counts": "8", "size": [2, 4]})], "packed as text"),
        ("Keypoint", [thing(keypoints=[], num_keypoints=-1)], "uint32 cannot hold"),
        ("Captioning", [thing()], "it has no caption"),
        ("Panoptic", [], "needs an isthing"),
    ],
)
def test_faults_name_their_cause(tmp_path, task, things, message):
    tree(tmp_path, {"a.json": coco([1], things)}, "1.png")
    with pytest.raises(RuntimeError, match=f"a.json.*{message}"):
        ds.CocoDataset(tmp_path, tmp_path / "a.json", task)
