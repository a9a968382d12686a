defaults:
  - runs
  - backbone: vit_b
  - trainer: auto
  - callbacks: none
  - logger: none
  - _self_

cache_dir: null  # the store and prepared data; null is $RBSAM_CACHE, or ~/.cache/rbsam
precision: auto  # fp32, fp16 or bf16; auto takes what is stored, else fp16 on CUDA and fp32 elsewhere
seed: 0
