# The paper's data, from https://doi.org/10.7302/dmf4-x492
_target_: rbsam.data.datasets.ai4shipwrecks
root: null  # the zip, or its unpacked folder
tile_size: 1024
folds: group  # as the paper: whole survey lines. site keeps each wreck on one side
cache_dir: ${cache_dir}
