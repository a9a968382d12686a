# Score SAM beside the chosen repeats, with boxes taken from the masks:
#   rbsam evaluate data=ai4shipwrecks data.root=AI4Shipwrecks.zip
#   rbsam evaluate data=folder data.root=labelled repeat=b1 prompt=expand prompt.expand=0.2
defaults:
  - common
  - data: demo
  - repeat: selected
  - prompt: tight
  - selecting
  - _self_

image_size: null  # the encoder's input, a multiple of 16; null is 1024, or the adapter's own
fold: null  # 0 to 4 scores that fold alone
adapter: null  # an adapter.safetensors to score as well, on the images that it has not seen
views: null  # also score masks fused from these views; +experiment=best sets them
tighten: null  # whether the locator tightens their boxes first; null is true for SAM 2.1 alone
examples: 2  # overlays of each kind: best, typical and worst change
rule: best  # the masks in the overlays: best or token0. Both are always scored
save_masks: false  # write every model's masks of that rule to predictions/
