_target_: rbsam.backbones.sam2.Sam2
name: sam2_large
repo: facebook/sam2.1-hiera-large  # on Hugging Face
revision: 665f8e2ad61cf5f53d65644ff27c8ee525124610  # null takes the repo's newest commit
weights: null  # or a .safetensors file, to download nothing
depth: 48
stages: [2, 6, 36, 4]
width: 144
heads: 2
windows: [8, 4, 16, 8]
global_blocks: [23, 33, 43]
position_side: 7
decoder_width: 256
block: null  # the paper did not study SAM 2
# The paper's score constants for ViT-B. They are not tuned for SAM 2.
eps: 0.01
nu: 0.01
lam: 0.25
