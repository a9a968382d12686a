# The block that the paper selected for the backbone.
name: paper
blocks: null  # or any combination, such as [1,4]
