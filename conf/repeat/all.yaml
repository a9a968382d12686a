# Every candidate, from one shared prefix.
name: all
blocks: null  # or any combination, such as [1,4]
