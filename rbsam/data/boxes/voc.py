"""Boxes in the XML of labelling tools: Pascal VOC's, and CVAT's own."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from rbsam.data.boxes.annotation import (
    Annotation,
    ellipse,
    recorded_shape,
    rectangle,
    rectangle_around,
    turned,
)
from rbsam.data.boxes.properties import interpret_columns
from rbsam.data.boxes.xmlfile import text_of


def read_voc(path: Path, root: Element, image: str) -> Iterator[Annotation]:
    """The objects of a VOC file. `image` is the file's own path below `boxes=`, less its suffix."""
    # By VOC's rule a label file is named as its picture. <filename> outlives a renaming of both.
    recorded_name = text_of(root, "filename")
    recorded_image = str(Path(image).parent / recorded_name) if recorded_name else ""
    is_same = Path(recorded_name).stem == path.stem
    drawn_on = recorded_shape(text_of(root, "size/height"), text_of(root, "size/width"))
    annotations = []
    for number, entry in enumerate(root.findall("object"), 1):
        columns: dict[str, object] = {
            child.tag: text_of(child) for child in entry if not len(child)
        }
        for attribute in entry.findall("attributes/attribute"):  # CVAT's
            columns[text_of(attribute, "name")] = text_of(attribute, "value")
        points = turned(_voc_points(entry, number), float(str(columns.pop("rotation", 0))))
        annotations.append(Annotation(f"{path}, object {number}", points, columns=columns))
    for annotation in interpret_columns(annotations, image_keys=()):
        yield replace(
            annotation,
            image=recorded_image if is_same else image,
            fallback_image=recorded_image,
            drawn_on=drawn_on,
            fits_any_name=not recorded_name,
        )


def read_cvat(path: Path, root: Element) -> Iterator[Annotation]:
    """The shapes of a file in the format "CVAT for images"."""
    if root.find("track") is not None:
        raise ValueError("it holds tracks in a video: export it as 'CVAT for images'")
    for image in root.findall("image"):
        shapes = [shape for shape in image if shape.tag != "tag"]  # a tag labels the whole picture
        for number, shape in enumerate(shapes, 1):
            attributes = shape.findall("attribute")
            yield Annotation(
                f"{path}, {image.attrib['name']} shape {number}",
                turned(_cvat_points(shape), float(shape.get("rotation", 0))),
                name=shape.get("label", ""),
                image=image.attrib["name"],
                columns={attribute.attrib["name"]: text_of(attribute) for attribute in attributes},
                drawn_on=recorded_shape(image.get("height"), image.get("width")),
            )


def _voc_points(entry: Element, number: int) -> np.ndarray:
    def numbers(parent: str, *tags: str) -> list[float]:
        return [float(text_of(entry, f"{parent}/{tag}").replace(",", ".")) for tag in tags]

    if entry.find("bndbox") is not None:
        # VOC gives the first and the last pixel, counting from 1. Some tools write 0 at the edge.
        corners = np.reshape(numbers("bndbox", "xmin", "ymin", "xmax", "ymax"), (2, 2))
        first, last = corners.min(axis=0), corners.max(axis=0)
        return rectangle([*np.where(first == 0, 0, first - 1), *last])
    if entry.find("robndbox") is not None:  # roLabelImg's turned box
        *box, radians = numbers("robndbox", "cx", "cy", "w", "h", "angle")
        return turned(rectangle_around(*box), math.degrees(radians))
    raise ValueError(f"object {number} has no bndbox")


def _cvat_points(shape: Element) -> np.ndarray:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    if shape.tag == "box":
        return rectangle(numbers("xtl", "ytl", "xbr", "ybr"))
    if shape.tag == "ellipse":
        return ellipse(*numbers("cx", "cy", "rx", "ry"))
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return rectangle((left, top, left + width, top + height))
    return np.array(re.split("[,;]", shape.attrib["points"]), float).reshape(-1, 2)
