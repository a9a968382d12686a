# How targets are outlined and written, for `segment` and `detect` alike.
defaults:
  - common
  - inputs
  - repeat: none
  - selecting
  - experiment/robust
  - experiment/best
  - override backbone: sam2_tiny
  - _self_

resume: null  # a stopped run's folder: complete that run, with its own settings
output_crs: null  # the CRS of eastings and northings, such as EPSG:27700; null is the UTM zone

# The default model is SAM 2.1-tiny. backbone=, repeat=, views= and the last four settings below
# start from the paper's model instead, which is backbone=vit_b repeat=paper.
tighten: null  # whether the locator tightens each box first; null is true for SAM 2.1's fused views

# Masks are fused from the views of +experiment=best. Any of these four asks for the paper's
# single pass instead:
image_size: null  # its input, a multiple of 16; null is 1024, or the adapter's own
margin: null  # the seabed that it sees on each side of a box, in box lengths; null is 1
rule: null  # best, the mask that SAM scores highest, or token0; null is best, or token0 for an adapter
adapter: null  # an adapter.safetensors, which brings its own repeat
