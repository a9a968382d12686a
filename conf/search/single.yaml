# The paper's choice: one block, once.
depth: 0
