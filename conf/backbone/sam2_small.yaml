_target_: rbsam.backbones.sam2.Sam2
name: sam2_small
repo: facebook/sam2.1-hiera-small  # on Hugging Face
revision: ee5bba1d82bb8749febdf90f45e84b687142ba03  # null takes the repo's newest commit
weights: null  # or a .safetensors file, to download nothing
depth: 16
stages: [1, 2, 11, 2]
width: 96
heads: 1
windows: [8, 4, 14, 7]
global_blocks: [7, 10, 13]
position_side: 7
decoder_width: 256
block: null  # the paper did not study SAM 2
# The paper's score constants for ViT-B. They are not tuned for SAM 2.
eps: 0.01
nu: 0.01
lam: 0.25
