# Plain SAM.
name: none
blocks: null  # or any combination, such as [1,4]
