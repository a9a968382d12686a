"""Box tables and contact lists, as people write them."""

import csv

import numpy as np
import pyproj
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbsam.data.boxes.files import parse_boxes_crs, read_boxes
from rbsam.data.boxes.numerals import LONGITUDE, parse_degrees
from rbsam.data.csvfile import write_csv
from rbsam.errors import UserError

SCOTSMAN = (-68.82806, 48.44572)


@pytest.fixture
def read(tmp_path):
    def read(text, crs=None):
        (tmp_path / "b.csv").write_text(text, "utf-8")
        return read_boxes(tmp_path / "b.csv", parse_boxes_crs(crs))

    return read


def edges(annotation):
    return [*annotation.points.min(axis=0), *annotation.points.max(axis=0)]


@pytest.mark.parametrize(
    "text",
    [
        "name,latitude,longitude\nS,48° 26.743' N,068° 49.684' W",
        "name,lat,lon\nS,48°26'44.6\"N,68°49'41.0\"W",
        "name,lat,lon\nS,48\u00ba26\u203244.6\u2033 north,68\u00ba49\u201941.0\u201d West",
        "name,lat,lon\nS,48°26'.743N,68°49'.684W",
        "name,lat,lon\nS,N48 26.743,W068 49.684",
        "name,lat,lon\nS,48-26.743N,068-49.684W",
        "name,lat,lon\nS,48:26:44.6,-68:49:41.0",
        "name,lat,lon\nS,48d26m44.6s,68d49m41.0sW",
        "name,lat,lon\nS,48 deg 26.743 min N,68 deg 49.684 min W",
        "name,lat,lon\nS,4826.743N,06849.684W",
        "name,lat,lon\nS,482644.6N,0684941.0W",
        "name,lat,lon\nS,4.844572E+01,-6.882806E+01",
        "name,lat,lon\nS,48.44572,291.17194",
        "name;lat;lon\nS;48° 26,743' N;\u221268,82806°",
        "name,lat,N/S,lon,E/W\nS,48.44572,N,68.82806,W",
        "name,lat,lon,NorS,EorW\nS,48.44572,68.82806,N,W",
        "name,lat,,lon,\nS,4826.743,N,06849.684,W",
        "name,lat,hemisphere,lon,hemisphere\nS,48 26.743,North,68 49.684,West",
        "name,lat_deg,lat_min,lat_hem,lon_deg,lon_min,lon_hem\nS,48,26.743,N,68,49.684,W",
        "name,Lat (deg),Lat (min),Lat (sec),Lon (deg),Lon (min),Lon (sec)\n"
        "S,48,26,44.6,-68,49,41.0",
        "Name,Latitude (deg),Longitude (deg)\nS,48.44572,-68.82806",
        "Name,Latitude [°N],Longitude [°W]\nS,48.44572,68.82806",
        "Name,Lat N,Long W\nS,48.44572,68.82806",
        "name,LAT_DD_WGS84,LON_DD_WGS84\nS,48.44572,-68.82806",
        "name,decimalLatitude,decimalLongitude\nS,48.44572,-68.82806",
        "name,Lat (ddmm.mmm),Lon (dddmm.mmm)\nS,4826.743,-6849.684",
        "name,lat (rad),lon (rad)\nS,0.8455373,-1.2012763",
        "name,lat,lon\n,degrees_north,degrees_east\nS,48.44572,-68.82806",
        "name,position\nS,48°26.743'N 068°49.684'W",
        'name,position\nS,"W68 49.684, N48 26.743"',
        'name,Lat/Long\nS,"48.44572, -68.82806"',
        "name,lon lat\nS,-68.82806 48.44572",
        "name,lat,lon\n-,[deg],[deg]\nS,48.44572,-68.82806",
        "Name, Target Latitude, Target Longitude\nS, 48.44572, -68.82806",
        "Location,Rimouski\nCoordinates,WGS 84\nname,lat,lon\nS,48.44572,-68.82806",
        "Location,Rimouski\nname,position\nS,48.44572 -68.82806",
        "name,location\nS,48.44572 -68.82806",
        "name,Lat (D M S),Long (D M S)\nS,48 26 44.6,-68 49 41",
        "name,Lat D,Lat M,Lat S,Lon D,Lon M,Lon S\nS,48,26,44.6,-68,49,41",
        "name,Latitude,Minutes,Longitude,Minutes\nS,48.0,26.743,-68.0,49.684",
        "name,Latitude,,,Longitude,,\nS,48,26.743,N,68,49.684,W",
        "name lat lon\nS  48.44572  -68.82806",
    ],
)
def test_positions_as_mariners_write_them(read, text):
    (contact,) = read(text)
    assert (contact.name, contact.columns) == ("S", {})
    assert contact.lonlat() == pytest.approx(SCOTSMAN, abs=1e-5)


@settings(derandomize=True, deadline=None)
@given(
    st.integers(0, 179), st.integers(0, 59_999), st.sampled_from(["{}°{}'W", "-{} {}", "W{}-{}"])
)
def test_the_sign_covers_the_minutes(degrees, thousandths, form):
    parsed = parse_degrees(form.format(degrees, f"{thousandths / 1000:06.3f}"), LONGITUDE)
    assert parsed == pytest.approx(-(degrees + thousandths / 60_000))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lat,lon\n48 66.7N,68 49W", "line 2: lat=.* more than 60"),
        ("lat,lon\n68 49W,48 26N", "not a longitude, which is E or W"),
        ("lat,lon\n-48 26N,68 49W", "both a minus sign and N"),
        ("lat,lon\n120.5,30.2", "beyond 90 degrees"),
        ("lat,lon\n48.26.743,68.49.684", "not a longitude"),
        ("lat (DDM),lon (DDM)\n48.26743,-68.49684", "has no minutes"),
        ("name,lat,lon\nA,48.4,\n", "line 2: lon=''"),
        ("name,lat,lon\nA,48.4,-68.8\nB;48.5;-68.9\n", "line 3.* another delimiter"),
        ('name,lon,lat,notes,more\nA,1,2,"long\nB,1,2,6"\n', "line 2 opens a quote"),
        ("lat,lat_min,lat_sec,lon\n48,1,30,5\n48,,30,5", "line 3: a part of the latitude is empty"),
        ("easting,northing\n512050,5364962", "set boxes_crs="),
        ('name,lon,lat,notes\nA,1,2,"12 m long\nB,1,2,ok\n', "line 2 opens a quote"),
        ('name,lon,lat,notes\nA,1,2,"long\nB,1,2,ok\nC,1,2,pipe of 6"\n', "line 2 opens a quote"),
    ],
)
def test_doubtful_cells_are_named(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_units_and_datums_in_headers(read):
    (contact,) = read("Easting (km),Northing (km)\n512.05,5364.9625", 32619)
    assert contact.points[0] == pytest.approx((512_050, 5_364_962.5))
    (contact,) = read("X (ft),Y (ft)\n1000000.5,200000", 2263)  # in US survey feet
    assert contact.points.tolist() == [[1_000_000.5, 200_000]]
    assert read("Lat (ED50),Lon (ED50)\n55.3,4.2")[0].crs == pyproj.CRS(4230)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,width,height\n170,130,60,40",
        "Left,Top,Width (px),Height (px)\n170,130,60,40",
        "bbox_x,bbox_y,bbox_width,bbox_height\n170,130,60,40",
        "x_center,y_center,width,height\n200,150,60,40",
        "x1,y1,x2,y2\n170,130,230,170",
        "x1,y1,x2,y2,x3,y3,x4,y4\n200,130,230,150,200,170,170,150",
        "width,height,xmin,ymin,xmax,ymax\n400,300,170,130,230,170",
        'WKT\n"POLYGON ((170 130, 230 130, 230 170, 170 130))"',
    ],
)
def test_layouts_of_pixel_boxes(read, text):
    assert edges(read(text)[0]) == [170, 130, 230, 170]


def test_on_the_map_width_and_height_are_the_contacts_own(read):
    (contact,) = read("x,y,width,height\n512050,5364962,4.0,1.50", 32619)
    assert contact.is_point
    assert contact.columns == {"width": "4.0", "height": "1.50"}


def test_own_columns_keep_their_headers_and_text(read):
    (contact,) = read(
        'Contact,lat,lon,Depth (m),Notes,Notes,,\nC001,48.4,-68.8,007.50,"two\nlines, here",=1+1,x,'
    )
    assert contact.name == "C001"
    assert contact.columns == {
        "Contact": "C001",
        "Depth (m)": "007.50",
        "Notes": "two\nlines, here",
        "Notes (column 6)": "=1+1",
        "column 7": "x",
    }


def test_a_negative_number_is_written_as_it_was_read(tmp_path):
    write_csv(tmp_path / "t.csv", ["a", "b"], [["-12.50", "-1+A1"]])
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))[1] == [
        "-12.50",
        "'-1+A1",
    ]


def test_no_row_is_dropped_on_a_guess(read):
    rows = "A,1,2,good\nB,3,4,average\nC\nD,n/a,n/a,lost\nMean,5,7,\nTotal,9,9,Average\n"
    contacts = read(f"name,lon,lat,quality\n{rows}")
    assert [contact.name for contact in contacts] == ["A", "B", "C", "D", "Mean", "Total"]
    assert [contact.lonlat() for contact in contacts[1:4]] == [(3, 4), None, None]


@pytest.mark.parametrize("footer", ["Total,4,6", "Average,2,3", "Total,,", "Surveyed in May 2024"])
def test_what_is_provably_no_contact_is_named_in_a_note(read, footer):
    contacts = read(f"name,lon,lat\nA,1,2\nB,3,4\n{footer}\n")
    assert [contact.name for contact in contacts] == ["A", "B"]
    assert "line 4" in contacts[0].notes[0]


def test_a_score_is_a_number_from_0_to_1(read):
    assert [box.score for box in read("lon;lat;Score\n1;2;0,93\n1;2;5%\n1;2;")] == [
        0.93,
        0.05,
        None,
    ]
    rated = read("lon,lat,confidence\n1,2,0\n1,2,3")
    assert (rated[0].score, rated[0].columns) == (None, {"confidence": "0"})


def test_fractions_of_the_picture(read):
    (box,) = read("cx,cy,w,h\n0.5,0.5,0.150,0.2")
    assert box.is_relative
    assert np.allclose(edges(box), [0.425, 0.4, 0.575, 0.6])


@pytest.mark.parametrize(
    "first_row", ["A,N48°26.743',W068°49.684',", "A,n/a,n/a,", "A,,,about 12 m down"]
)
def test_a_first_contact_is_not_taken_for_units(read, first_row):
    contacts = read(f"ref,lat,lon,notes\n{first_row}\nB,48.4,-68.8,")
    assert [contact.columns["ref"] for contact in contacts] == ["A", "B"]


def test_a_row_of_units_is_named(read):
    (contact,) = read("ref,lat,lon,area\n-,deg ED50,deg ED50,m2\nA,55.3,4.2,7")
    assert contact.crs == pyproj.CRS(4230)
    assert "line 2 gives units" in contact.notes[0]


def test_the_targets_position_counts_and_not_the_boats(read):
    (contact,) = read("GPS Lat,GPS Lon,Target Lat,Target Lon\n48.1,-68.1,48.4,-68.8")
    assert contact.lonlat() == (-68.8, 48.4)
    assert contact.columns == {"GPS Lat": "48.1", "GPS Lon": "-68.1"}


def test_a_column_names_each_rows_datum(read):
    text = "lat,lon,Datum\n55.3,4.2,ED50\n55.3,4.2,WGS 84\n55.3,4.2,LAT\n55.3,4.2,"
    assert [contact.crs.to_epsg() for contact in read(text)] == [4230, 4326, 4326, 4326]
    assert read(text, 4258)[0].crs.to_epsg() == 4258


@pytest.mark.parametrize("missing", ["NaN", "n/a", "-", "#DIV/0!"])
def test_one_missing_score_leaves_the_others(read, missing):
    contacts = read(f"lat,lon,score\n1,2,0.9\n1,2,{missing}")
    assert [contact.score for contact in contacts] == [0.9, None]
