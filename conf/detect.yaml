# Find the wrecks on pictures, GeoTIFFs and XTF lines, and outline them as `segment` does:
#   rbsam detect input=day1
#   rbsam detect input=mosaic.tif min_size=10 min_score=0.5
#   rbsam detect resume=outputs/detect/RUN
# To outline boxes or points of your own, use `segment`.
defaults:
  - outlining
  - detecting
  - _self_
