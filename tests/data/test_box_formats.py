"""The files of labelling tools, detectors and GIS programs."""

import json
import zipfile

import numpy as np
import pyogrio.raw
import pytest
import shapely

from rbsam.data.boxes.files import inline_box, parse_boxes_crs, read_boxes
from rbsam.errors import UserError

BOX = [70, 55, 130, 95]  # on a picture of 200 x 150
YOLO = "0 0.5 0.5 0.3 0.266667"
VOC = """<annotation><filename>a.png</filename><size><width>200</width><height>150</height></size>
<object><name>wreck</name><difficult>1</difficult>
<part><bndbox><xmin>80</xmin><ymin>60</ymin><xmax>90</xmax><ymax>70</ymax></bndbox></part>
<bndbox><xmin>71</xmin><ymin>56</ymin><xmax>130</xmax><ymax>95</ymax></bndbox></object>
</annotation>"""
CVAT = """<annotations><image name="a.png" width="200" height="150"><tag label="port"/>
<box label="wreck" xtl="80" ytl="45" xbr="120" ybr="105" rotation="90"/></image></annotations>"""
SIZE = {"original_width": 200, "original_height": 150}
PERCENT = {"x": 35, "y": 110 / 3, "width": 30, "height": 80 / 3, "rectanglelabels": ["wreck"]}
TURNED = PERCENT | {"x": 65, "width": 20, "height": 40, "rotation": 90}
KML = """<kml xmlns="http://www.opengis.net/kml/2.2"><Document>
<NetworkLink><Link><href>other.kml</href></Link></NetworkLink><Folder>
<Placemark><name>Épave</name><description><![CDATA[<b>big</b>]]></description>
<ExtendedData><Data name="Depth"><value>12.50</value></Data></ExtendedData>
<LookAt><longitude>0</longitude></LookAt><Point><coordinates>-68.8, 48.4,0</coordinates></Point>
</Placemark></Folder>
<Placemark><Polygon><outerBoundaryIs><LinearRing><coordinates>
1,2,0 3,2,0 3,4,0 1,2,0</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark>
<Placemark><name>lost</name></Placemark></Document></kml>"""


def task(value):
    results = [{"id": "r", "value": value, **SIZE}, {"value": {"choices": ["port"]}}]
    address = "/data/local-files/?d=a.png"
    return json.dumps([{"data": {"image": address}, "annotations": [{"result": results}]}])


def save(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return folder / next(iter(files))


def edges(annotation):
    points = annotation.points * ((200, 150) if annotation.is_relative else 1)
    return np.round([*points.min(axis=0), *points.max(axis=0)], 2).tolist()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.xml", VOC),
        ("b.xml", CVAT),
        ("b.json", task(PERCENT)),
        ("b.json", task(TURNED)),
        ("b.json", json.dumps([{"image": "a.png", "annotator": 1, "label": [PERCENT | SIZE]}])),
    ],
)
def test_labelling_tools_give_edges(tmp_path, name, text):
    file = save(tmp_path, {name: text, "a.png.aux.xml": "<PAMDataset/>"})
    for path in (file, tmp_path):
        (box,) = read_boxes(path)
        assert (edges(box), box.name, box.image, box.drawn_on) == (
            BOX,
            "wreck",
            "a.png",
            (150, 200),
        )


@pytest.mark.parametrize(
    ("ending", "score", "track"),
    [
        ("", None, None),
        ("0.91", 0.91, None),
        ("0.91 1", 0.91, 1),
        ("0.91 12", 0.91, 12),
        ("7", None, 7),
    ],
)
def test_yolo_with_a_confidence_and_a_track(tmp_path, ending, score, track):
    (box,) = read_boxes(save(tmp_path, {"a.txt": f"{YOLO} {ending}\n"}))
    assert (edges(box), box.score, box.columns.get("track_id")) == (BOX, score, track)


def test_a_yolo_polygon_may_end_on_the_pictures_edge(tmp_path):
    (box,) = read_boxes(save(tmp_path, {"a.txt": "0 0.1 0.9 0.1 0.5 0.2 0.4 0.3 0.5 0.3 1\n"}))
    assert (edges(box), box.score) == ([20, 60, 60, 150], None)


@pytest.mark.parametrize(
    "files",
    [
        {"obj_train_data/a.txt": YOLO, "obj.names": "wreck\n"},
        {"labels/a.txt": YOLO, "classes.txt": "wreck\r\nrock"},
        {"labels/train/a.txt": YOLO, "data.yaml": "names:\n  0: wreck\n"},
        {"valid/labels/a.txt": YOLO, "sonar.yml": "nc: 1\nnames: ['wreck']"},
        {"labels/a.txt": f"{YOLO} 0.1 0.1 2", "data.yaml": "kpt_shape: [1, 3]\nnames: [wreck]"},
    ],
)
def test_class_names(tmp_path, files):
    file = save(tmp_path, files)
    for path in (file, file.parent, tmp_path):
        assert [(box.name, edges(box)) for box in read_boxes(path)] == [("wreck", BOX)]


@pytest.mark.parametrize("suffix", [".kml", ".kmz"])
def test_google_earth(tmp_path, suffix):
    save(tmp_path, {"b.kml": KML})
    with zipfile.ZipFile(tmp_path / "b.kmz", "w") as archive:
        archive.writestr("doc.kml", KML)
    point, polygon, lost = read_boxes(tmp_path / f"b{suffix}")
    assert (point.name, point.lonlat()) == ("Épave", (-68.8, 48.4))
    assert point.columns == {"description": "<b>big</b>", "Depth": "12.50"}
    assert (polygon.lonlat(), lost.name, lost.lonlat()) == ((2, 3), "lost", None)


def test_waypoints(tmp_path):
    gpx = '<gpx><wpt lat="48.4" lon="-68.8"><name>W1</name><cmt>snag</cmt></wpt><trk/></gpx>'
    (point,) = read_boxes(save(tmp_path, {"b.gpx": gpx}))
    assert (point.name, point.lonlat(), point.columns) == ("W1", (-68.8, 48.4), {"cmt": "snag"})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.xml", f'<!DOCTYPE a [<!ENTITY w "wreck">]>{VOC}', "entities"),
        ("a.xml", VOC[:-5], "not valid XML"),
        ("b.kmz", "PK", "not a whole KMZ"),
        ("b.json", '[{"image_id": 1, "bbox": [1, 2, 3, 4], "score": NaN}]', "score"),
    ],
)
def test_bad_files(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        read_boxes(save(tmp_path, {name: text}))


def test_a_layer_keeps_its_fields_and_its_features_without_geometry(tmp_path):
    shapes = shapely.to_wkb([shapely.Point(-68.8, 48.4), None])
    fields = {"Name": np.array(["A", "B"], object), "Dive": np.array([7, 0])}
    fields["score"] = np.array([0.93, 0.5], "f4")
    pyogrio.raw.write(
        *(tmp_path / "b.gpkg", shapes, list(fields.values()), list(fields)),
        field_mask=[None, np.array([False, True]), None],
        geometry_type="Point",
        crs="EPSG:4326",
    )
    first, second = read_boxes(tmp_path / "b.gpkg")
    assert (first.name, first.score, repr(first.columns)) == ("A", 0.93, "{'Dive': 7}")
    assert (second.name, second.has_position, second.columns) == ("B", False, {"Dive": None})


@pytest.mark.parametrize("sign", [-1, 1])
def test_what_qgis_draws_on_an_unplaced_picture(tmp_path, sign):
    pixels = parse_boxes_crs("pixels")
    drawn = shapely.box(70, sign * 55, 130, sign * 95)
    layer = save(tmp_path, {"b.geojson": json.dumps(drawn.__geo_interface__)})
    for box in [*read_boxes(layer, pixels), inline_box(drawn.bounds, pixels)]:
        assert (edges(box), box.crs) == (BOX, None)
