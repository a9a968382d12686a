# Draw XTF lines on one map, as mosaic.tif, with their tracks and coverage in tracks.gpkg:
#   rbsam mosaic input=day1/
defaults:
  - runs
  - inputs
  - logger: none
  - _self_

resolution: null  # metres along a pixel's side; null takes it from the lines
output_crs: null  # such as EPSG:25832; null is the lines' UTM zone
