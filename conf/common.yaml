defaults:
  - running
  - backbone: vit_b
  - _self_

# fp32, fp16, bf16, int8 or fastest. In segment and detect, auto is the fastest. Other jobs take what
# is stored, or else fp16 on CUDA and fp32 elsewhere.
precision: auto
