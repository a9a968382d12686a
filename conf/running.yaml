defaults:
  - runs
  - trainer: auto
  - callbacks: none
  - logger: none
  - _self_

cache_dir: null  # the store and prepared data; null is $RBSAM_CACHE, or ~/.cache/rbsam
seed: 0
