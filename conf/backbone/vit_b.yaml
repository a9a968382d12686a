_target_: rbsam.backbones.vit.SamVit
name: vit_b
repo: facebook/sam-vit-base  # on Hugging Face
revision: 70c1a07f894ebb5b307fd9eaaee97b9dfc16068f  # null takes the repo's newest commit
weights: null  # or a .safetensors or .pth file, to download nothing
depth: 12
width: 768
block: 1  # the paper's choice on AI4Shipwrecks
# The paper's score constants.
eps: 0.01
nu: 0.01
lam: 0.25
