_target_: rbsam.backbones.vit.SamVit
name: vit_l
repo: facebook/sam-vit-large  # on Hugging Face
revision: 6851e0441005b0fb96f2cc4dfac472f3d1b14af1  # null takes the repo's newest commit
weights: null  # or a .safetensors or .pth file, to download nothing
depth: 24
width: 1024
block: 22  # the paper's choice on AI4Shipwrecks
# The paper's score constants, which it picked after seeing the labels.
eps: 1.0
nu: 0.01
lam: 4.0
