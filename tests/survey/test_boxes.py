"""Every box format, and how boxes find their inputs."""

import json

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from affine import Affine
from survey.samples import BOX, seabed, write_tiff

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.boxes.files import inline_box, read_boxes
from rbsam.data.geodesy import WGS84, parse_crs, reproject
from rbsam.errors import UserError
from rbsam.survey.input_files import InputFiles
from rbsam.survey.inputs import InputOptions
from rbsam.survey.plan import make_plan

UTM_CRS = pyproj.CRS(32619)
IN_UTM = shapely.box(512_042.5, 5_364_957.5, 512_057.5, 5_364_967.5)  # BOX on the ground
IN_DEGREES = shapely.transform(IN_UTM, lambda xy: reproject(xy, UTM_CRS, WGS84))
HEADER = "x_min,y_min,x_max,y_max"
COCO = {
    "images": [{"id": 7, "file_name": "photos/a.tif", "width": 400, "height": 300}],
    "categories": [{"id": 1, "name": "wreck"}],
    "annotations": [{"id": 1, "image_id": 7, "category_id": 1, "bbox": [170, 130, 60, 40]}],
}
LABELME = {"imagePath": "..\\a.tif", "shapes": [{"label": "w", "points": [BOX[2:], BOX[:2]]}]}


def geojson(shape, **members):
    feature = {"type": "Feature", "geometry": shape.__geo_interface__, "properties": {"Name": "w"}}
    nowhere = {"type": "Feature", "geometry": None, "properties": None}
    return json.dumps({"type": "FeatureCollection", "features": [feature, nowhere], **members})


def place(tmp_path, boxes, names=("a.tif",)):
    """{input: its boxes in pixels}."""
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if not (tmp_path / name).exists():
            write_tiff(tmp_path / name, seabed())
    inputs = InputFiles(tmp_path, InputOptions())
    inputs.paths = {name: tmp_path / name for name in names}
    plan = make_plan(inputs, boxes)
    return {
        source.path.relative_to(tmp_path).as_posix(): [tuple(p.box.round(1)) for p in prompts]
        for source, prompts in plan.boxes.items()
    }


def saved(path, text, crs=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return read_boxes(path, crs)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.csv", f"{HEADER}\n230,170,170,130\n"),
        (
            "b.csv",
            "\ufeffImage;X_MIN;Y_min;x_max;y_max\r\n\r\nA.TIF;170,0;130;230,00;170\r\n;;;;\r\n",
        ),
        ("b.txt", "filename\txmin\tymin\txmax\tymax\nC:\\line\\a\t170\t130\t230\t170\n"),
        ("b.txt", "0 0.5 0.5 0.15 0.133333 0.97\n\n"),
        ("b.txt", "0 0.425 0.433333 0.575 0.5 0.5 0.566667\n"),
        ("b.json", json.dumps(COCO)),
        ("b.json", json.dumps([{"image_id": "a", "bbox": [170, 130, 60, 40], "score": 0.5}])),
        ("b.json", json.dumps(LABELME)),
        ("b.geojson", geojson(IN_DEGREES)),
        ("b.json", json.dumps(IN_DEGREES.__geo_interface__)),
        ("b.geojson", geojson(IN_UTM, crs={"properties": {"name": "urn:ogc:def:crs:EPSG::32619"}})),
    ],
)
def test_formats(tmp_path, name, text):
    assert place(tmp_path, saved(tmp_path / name, text)) == {"a.tif": [BOX]}


@pytest.mark.parametrize("name", ["b.gpkg", "b.shp"])
def test_gis_layers_in_another_crs(tmp_path, name):
    shape = shapely.transform(IN_UTM, lambda xy: reproject(xy, UTM_CRS, pyproj.CRS(3857)))
    columns = [np.array(["Épave"], object)], ["NAME"]
    options = {"geometry_type": "Polygon", "crs": "EPSG:3857"}
    pyogrio.raw.write(tmp_path / name, shapely.to_wkb([shape]), *columns, **options)
    (odd := tmp_path / "found it! [2]; #1").mkdir()
    for part in list(tmp_path.glob("b.*")):
        part.rename(odd / part.name)
    boxes = read_boxes(odd / name)
    assert (place(tmp_path, boxes), boxes[0].name) == ({"a.tif": [BOX]}, "Épave")


@pytest.mark.parametrize(
    "row",
    [
        "512042.5;5364957.5;512057.5;5364967.5",
        "512.042,5;5.364.957,5;512 057,5;5364967,500",
        "512,042.5;5,364,957.5;512057.5;5364967.5",
    ],
)
def test_a_table_in_map_coordinates(tmp_path, row):
    boxes = saved(tmp_path / "b.csv", f"{HEADER.replace(',', ';')}\n{row}\n", UTM_CRS)
    assert place(tmp_path, boxes) == {"a.tif": [BOX]}


def test_a_row_of_totals_is_no_box(tmp_path):
    boxes = saved(tmp_path / "b.csv", f"name,{HEADER}\nw,170,130,230,170\nTotal,170,130,230,170\n")
    assert place(tmp_path, boxes) == {"a.tif": [BOX]}


def test_a_point_contact_is_looked_for_within_five_metres(tmp_path):
    point = IN_DEGREES.centroid
    table = saved(tmp_path / "b.csv", f"Latitude,Longitude\n{point.y},{point.x}\n")
    layer = saved(tmp_path / "b.geojson", geojson(shapely.MultiPoint([point])))
    assert place(tmp_path, table + layer) == {"a.tif": [(180, 130, 220, 170)] * 2}


def test_a_yolo_data_set(tmp_path):
    for name, text in {
        "set/train/labels/a.txt": "1 0.5 0.5 0.1 0.1",
        "set/train/labels/classes.txt": "rock\nwreck\n",
        "set/val/labels/a.txt": "0 0.5 0.5 0.2 0.2",
        "set/val/labels/empty.txt": "",
        "set/README.txt": "2 wrecks in all",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    boxes = read_boxes(tmp_path / "set")
    assert [box.name for box in boxes] == ["wreck", ""]
    assert place(tmp_path, boxes, ["set/train/images/a.tif", "set/val/images/a.tif"]) == {
        "set/train/images/a.tif": [(180, 135, 220, 165)],
        "set/val/images/a.tif": [(160, 120, 240, 180)],
    }


def naming(*images):
    return [Annotation("box 1", np.reshape(BOX, (2, 2)), image=image) for image in images]


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("day2/a.tif", "day2/a.tif"),
        ("D:\\survey\\DAY1\\a", "day1/a.tif"),
        ("line.01", "line.01.tif"),
        ("line.01.png", "line.01.tif"),
        ("E\u0301pave.tiff", "Épave.tiff"),
    ],
)
def test_names_find_their_input(tmp_path, image, expected):
    names = ["day1/a.tif", "day2/a.tif", "line.01.tif", "line.tif", "Épave.tif", "Épave.tiff"]
    assert list(place(tmp_path, naming(image), names)) == [expected]


@pytest.mark.parametrize(
    ("image", "message"),
    [("", "names no image"), ("a.tif", "could be"), ("b.tif", "not among the inputs")],
)
def test_names_that_do_not(tmp_path, image, message):
    with pytest.raises(UserError, match=f"box 1 .*{message}"):
        place(tmp_path, naming(image), ["day1/a.tif", "day2/a.tif"])


def test_one_image_out_of_a_labelled_set(tmp_path):
    boxes = naming("day1/a.tif", "day2/a.tif", "b.tif", "a.tif")
    assert place(tmp_path, boxes, ["day1/a.tif"]) == {"day1/a.tif": [BOX, BOX]}


def test_a_map_box_goes_to_each_input_that_holds_its_centre(tmp_path):
    write_tiff(tmp_path / "edge.tif", seabed(), Affine(0.25, 0, 512_055, 0, -0.25, 5_365_000))
    boxes = [inline_box(IN_UTM.bounds, UTM_CRS)]
    assert list(place(tmp_path, boxes, ["a.tif", "b.tif", "edge.tif"])) == ["a.tif", "b.tif"]
    assert place(tmp_path, boxes, ["edge.tif"]) == {"edge.tif": [(0, 130, 10, 170)]}


@pytest.mark.parametrize(
    ("corners", "crs", "message"),
    [
        (IN_UTM.bounds, None, "outside .* set boxes_crs="),
        ((10.51, 54.32, 10.52, 54.33), None, "smaller than a pixel"),
        (np.array(IN_DEGREES.bounds)[[1, 0, 3, 2]], WGS84, "axes swapped"),
        (IN_UTM.bounds, WGS84, "outside .* WGS 84"),
        ((1, 2, 3), None, "must be"),
    ],
)
def test_boxes_that_fit_nowhere(tmp_path, corners, crs, message):
    with pytest.raises(UserError, match=message):
        place(tmp_path, [inline_box(list(corners), crs)])


def test_a_map_box_on_a_raster_without_a_crs(tmp_path):
    write_tiff(tmp_path / "a.tif", seabed(), crs=None)
    with pytest.raises(UserError, match=r"feature 1 \(w\) is in map coordinates.*without a CRS"):
        place(tmp_path, saved(tmp_path / "b.geojson", geojson(IN_DEGREES)))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.csv", f"{HEADER}\n", "no boxes"),
        ("b.csv", "left,top\n1,2\n", "x_min"),
        ("b.csv", f"{HEADER}\n1,2,3,\n", "line 2: y_max='' is not a number"),
        ("b.csv", f"{HEADER}\n1,2,3,nan\n", "line 2 .* not a number"),
        ("b.csv", f'{HEADER}\n"1,180",2,3,4\n', r"could be 1180 or 1\.180"),
        ("b.txt", "0 200 150 60 40\n", "line 1 .* fractions"),
        ("b.json", "{", "Cannot read boxes"),
        ("b.json", "{}", "no 'annotations'"),
        ("b.json", json.dumps(COCO).replace("400", "640"), "drawn on 640 x 300"),
        ("b.geojson", '{"type": "Polygon"}', "feature 1"),
        ("b.gpkg", "not a database", "extension"),
        ("b.xlsx", "PK", "not CSV"),
    ],
)
def test_bad_files(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        place(tmp_path, saved(tmp_path / name, text))


def test_crs_settings():
    assert parse_crs(32619, "boxes_crs") == UTM_CRS
    with pytest.raises(UserError, match="boxes_crs: utm is not"):
        parse_crs("utm", "boxes_crs")


@pytest.mark.parametrize("column", ["file_name", "Image Name", "image_path", "image_id"])
def test_the_image_column_has_many_names(tmp_path, column):
    boxes = saved(tmp_path / "b.csv", f"{column},{HEADER}\na,170,130,230,170\nb,1,2,30,40\nEnd\n")
    assert place(tmp_path, boxes) == {"a.tif": [BOX]}


@pytest.mark.parametrize("other", ["day2/a.tif", "a.002"])
def test_a_box_does_not_land_on_a_namesake(tmp_path, other):
    boxes = saved(tmp_path / "b.csv", f"image,{HEADER}\nday1/b.tif,1,2,30,40\n{other},1,2,30,40\n")
    with pytest.raises(UserError, match="not among the inputs"):
        place(tmp_path, boxes, ["day1/a.tif", "day1/b.tif"])


def test_a_folder_of_labels_is_matched_by_name_and_its_notes_are_ignored(tmp_path):
    saved(tmp_path / "labels/b.txt", "0 0.5 0.5 0.15 0.133333\n")
    (tmp_path / "labels/notes.json").write_text('{"categories": []}')
    assert place(tmp_path, read_boxes(tmp_path / "labels"), ["b.tif"]) == {"b.tif": [BOX]}
    with pytest.raises(UserError, match="not among the inputs"):
        place(tmp_path, read_boxes(tmp_path / "labels"))


def test_turned_boxes_and_numeric_image_ids(tmp_path):
    turned = {"image_id": 7, "bbox": [180, 120, 40, 60], "attributes": {"rotation": 90}}
    boxes = saved(tmp_path / "b.json", json.dumps([turned]))
    assert place(tmp_path, boxes, ["0007.tif"]) == {"0007.tif": [BOX]}


@pytest.mark.parametrize(
    ("row", "message"), [("w;1.180;165;1.490;375", "could be 1180"), ("w;1;2;;", "not a number")]
)
def test_doubtful_rows_are_named(tmp_path, row, message):
    with pytest.raises(UserError, match=message):
        saved(tmp_path / "b.csv", f"name;x_min;y_min;x_max;y_max\n{row}\nv;1;2;30;40\n")
