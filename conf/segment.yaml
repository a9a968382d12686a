# Turn boxes and points on pictures, GeoTIFFs and XTF lines into mapped outlines:
#   rbsam segment input=line.xtf box=[1180,165,1490,375]
#   rbsam segment input=line.xtf point=[1330,270]
#   rbsam segment input=mosaic.tif boxes=contacts.geojson repeat=selected
#   rbsam segment resume=outputs/segment/RUN
defaults:
  - outlining
  - _self_

box: null  # [x_min,y_min,x_max,y_max]
point: null  # or [x,y], on or beside the target
boxes: null  # or CSV, COCO, YOLO, VOC, GeoJSON, GeoPackage, KML and more; or a folder of labels
boxes_crs: null  # a map CRS, with x the longitude or easting; or pixels, for shapes drawn in QGIS
include: null  # [[x,y],[x,y]]: points that are on a lone target; they need no box
exclude: null  # points that are not
point_size: null  # metres: the side of a box around each contact on the map; null finds the box
min_score: 0.25  # a detector's boxes that score less are left out
