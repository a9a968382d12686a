name: vit_h
repo: facebook/sam-vit-huge  # on Hugging Face
weights: null  # or a .safetensors or .pth file, to download nothing
depth: 32
width: 1280
block: 1  # the paper's choice on AI4Shipwrecks
# The paper's score constants, which it picked after seeing the labels.
eps: 1.0
nu: 0.01
lam: 4.0
