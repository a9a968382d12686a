_target_: rbsam.backbones.vit.SamVit
name: vit_h
repo: facebook/sam-vit-huge  # on Hugging Face
revision: 87aecf0df4ce6b30cd7de76e87673c49644bdf67  # null takes the repo's newest commit
weights: null  # or a .safetensors or .pth file, to download nothing
depth: 32
width: 1280
block: 1  # the paper's choice on AI4Shipwrecks
# The paper's score constants, which it picked after seeing the labels.
eps: 1.0
nu: 0.01
lam: 4.0
