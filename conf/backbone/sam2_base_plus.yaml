_target_: rbsam.backbones.sam2.Sam2
name: sam2_base_plus
repo: facebook/sam2.1-hiera-base-plus  # on Hugging Face
revision: b7320756a13354e7530a63935656d35b2f91a290  # null takes the repo's newest commit
weights: null  # or a .safetensors file, to download nothing
depth: 24
stages: [2, 3, 16, 3]
width: 112
heads: 2
windows: [8, 4, 14, 7]
global_blocks: [12, 16, 20]
position_side: 14
decoder_width: 256
block: null  # the paper did not study SAM 2
# The paper's score constants for ViT-B. They are not tuned for SAM 2.
eps: 0.01
nu: 0.01
lam: 0.25
