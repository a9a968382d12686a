# Run the paper's studies, and write them up as one page with its tables and figures:
#   rbsam report data=ai4shipwrecks data.root=AI4Shipwrecks.zip
#   rbsam report data=folder data.root=survey measure=none
defaults:
  - common
  - data: demo
  - score: gtee
  - reference: prefix
  - _self_

measure: auto  # what the store lacks: all, none, or auto: all if that takes under an hour
image_size: 1024  # the encoder's input for scoring masks, a multiple of 16
examples: 4  # overlays on the page; 0 keeps all sonar imagery out of it
