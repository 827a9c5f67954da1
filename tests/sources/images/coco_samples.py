"""Small COCO files, made for a test."""

import json

from tests.sources.images.samples import tree

CATEGORIES = [{"id": 7, "name": "dog"}, {"id": 0, "name": "cat"}, {"id": 3, "name": "unused"}]


def image(id, name=None, **more):
    return {"id": id, "file_name": name or f"{id}.png", "width": 8, "height": 6, **more}


def thing(image_id=1, category_id=7, bbox=(1, 2, 3, 4), **more):
    return {"image_id": image_id, "category_id": category_id, "bbox": bbox, **more}


def coco(images=(1,), annotations=None, categories=CATEGORIES, **more):
    """A number stands for an image of that id. A list that is False is left out."""
    lists = {
        "images": [image(each) if isinstance(each, int) else each for each in images],
        "annotations": [thing()] if annotations is None else annotations,
        "categories": categories,
    }
    return json.dumps({key: value for key, value in lists.items() if value is not False} | more)


def every_task(root):
    """An official layout with a file for each task. Image 2 has no annotation."""
    person = {"id": 7, "name": "dog", "keypoints": ["nose", "tail"], "isthing": 1}
    crowd = {"counts": [8, 3, 3, 3, 31], "size": [6, 8]}
    polygons = [[1, 1, 4.25, 1, 4, 5], [0, 0, 1, 0, 1, 1, 0, 1]]
    objects = [
        thing(0, 7, [0.1, 0.7, 3.3, 4], id=11, iscrowd=0, segmentation=polygons, area=9.75),
        thing(5, 0, id=12, iscrowd=0, segmentation=[], area=1),
        thing(0, 0, [1, 2, 2, 3], id=13, iscrowd=1, segmentation=crowd, area=6),
        thing(0, 7, id=14, iscrowd=0, segmentation=[], area=12),
    ]
    points = [
        objects[3] | {"keypoints": [1, 2, 2, 3.5, 4, 1], "num_keypoints": 2},
        objects[0] | {"keypoints": [0, 0, 0, 2, 2, 2], "num_keypoints": 1},
    ]
    texts = [(5, 'un "café"'), (0, "a dog"), (5, "two")]
    captions = [{"id": n, "image_id": id, "caption": text} for n, (id, text) in enumerate(texts)]
    panoptic = [{"image_id": 0, "file_name": "0.png", "segments_info": objects[2:]}]
    things = [each | {"isthing": each["id"] % 2} for each in CATEGORIES]
    files = {
        "instances": coco([5, 2, 0], objects),
        "person_keypoints": coco([0, 2, 5], points, [person]),
        "captions": coco([2, 0, 5], captions, False),
        "panoptic": coco([5, 2, 0], panoptic, things),
    }
    texts = {f"annotations/{task}_val2017.json": text for task, text in files.items()}
    return tree(root, texts, *(f"val2017/{id}.png" for id in (0, 2, 5)))
