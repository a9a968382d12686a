# Draw XTF lines as PNG pictures, whose pixels are those that `rbsam segment` takes boxes in:
#   rbsam waterfall input=line.xtf
# Give both commands the same settings for reading the inputs.
defaults:
  - runs
  - inputs
  - logger: none
  - _self_
