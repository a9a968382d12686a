defaults:
  - running
  - backbone: vit_b
  - _self_

precision: auto  # fp32, fp16 or bf16; auto takes what is stored, else fp16 on CUDA and fp32 elsewhere
