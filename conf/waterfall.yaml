# Draw XTF lines as PNG pictures, whose pixels are those that `rbsam segment` takes boxes in:
#   rbsam waterfall input=line.xtf
defaults:
  - runs
  - logger: none
  - _self_

input: null  # an XTF file, or a folder of them

xtf:  # give `rbsam segment` the same values
  frequency: high  # or low, in a dual-frequency file
  port_order: auto  # or far_first, near_first: how the port samples are stored
