# Run the paper's studies, and write them up as one page with its tables and figures:
#   rbsam report data=ai4shipwrecks data.root=AI4Shipwrecks.zip
#   rbsam report data=folder data.root=survey measure=none
#   rbsam report +experiment=robust repeat=b1+b2 prompt=loose
defaults:
  - common
  - data: demo
  - repeat: selected
  - prompt: tight
  - selecting
  - _self_

measure: auto  # what the store lacks: all, none, or auto: all if that takes under an hour
image_size: 1024  # the encoder's input for scoring masks, a multiple of 16
views: null  # also score masks fused from these views; +experiment=best sets them
examples: 4  # overlays on the page; 0 keeps all sonar imagery out of it
