name: vit_l
repo: facebook/sam-vit-large  # on Hugging Face
weights: null  # or a .safetensors or .pth file, to download nothing
depth: 24
width: 1024
block: 22  # the paper's choice on AI4Shipwrecks
# The paper's score constants, which it picked after seeing the labels.
eps: 1.0
nu: 0.01
lam: 4.0
