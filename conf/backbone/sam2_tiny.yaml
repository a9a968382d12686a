_target_: rbsam.backbones.sam2.Sam2
name: sam2_tiny
repo: facebook/sam2.1-hiera-tiny  # on Hugging Face
revision: de431c4043854a71d8101e17995dfe596bf101a5  # null takes the repo's newest commit
weights: null  # or a .safetensors file, to download nothing
depth: 12
stages: [1, 2, 7, 2]
width: 96
heads: 1
windows: [8, 4, 14, 7]
global_blocks: [5, 7, 9]
position_side: 7
decoder_width: 256
block: null  # the paper did not study SAM 2
# The paper's score constants for ViT-B. They are not tuned for SAM 2.
eps: 0.01
nu: 0.01
lam: 0.25
# How each box is shown to the model, in +experiment=best and in +experiment=fast.
best_views: [{size: 448, margin: 0.7, mirror: true}]
fast_views: [{size: 256, margin: 0.4, mirror: true}]
