# Review a survey in the browser: see the lines, outline wrecks, accept or reject finds, export.
#   rbsam app                               (the simulated sample survey)
#   rbsam app input=day1
#   rbsam app results=outputs/detect/RUN
defaults:
  - runs
  - inputs
  - detecting
  - backbone: sam2_tiny
  - repeat: none
  - trainer: auto
  - logger: none
  - _self_

project: null  # the folder that keeps your work; null is one for this input in ~/rbsam-projects
results: null  # the folder of an earlier detect or segment run, to review its targets
port: null  # null is 8642, or a free one if that is taken
browser: true  # whether to open the address in a browser
basemap: null  # https://HOST/{z}/{x}/{y}.png draws a base map; that host learns where you look
output_crs: null  # the CRS of eastings and northings, such as EPSG:27700; null is the UTM zone

# The default model is SAM 2.1-tiny. backbone=, repeat= and adapter= start from the paper's model
# instead, which is backbone=vit_b repeat=paper.
adapter: null  # an adapter.safetensors, which brings its own repeat
tighten: null  # whether the locator tightens each box first; null is true for SAM 2.1
precision: auto  # fp32, fp16 or bf16; auto is the fastest that the device has
cache_dir: null  # the store; null is $RBSAM_CACHE, or ~/.cache/rbsam
