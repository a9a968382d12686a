defaults:
  - running
  - backbone: vit_b
  - _self_

# fp32, fp16, bf16, int8 or fastest. auto takes what is stored, else fp16 on CUDA and fp32 elsewhere.
precision: auto
