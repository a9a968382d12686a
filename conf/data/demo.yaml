# A simulated survey of sites x lines x tiles images, a third of them without a wreck.
_target_: rbsam.data.datasets.demo
sites: 5
lines: 2
tiles: 3
tile_size: 512
seed: 0
folds: group  # or site
cache_dir: ${cache_dir}
