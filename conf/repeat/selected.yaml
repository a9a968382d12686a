# The block that GTEE selects on the data. b0, b1, ... name one directly.
name: selected
blocks: null  # or any combination, such as [1,4]
