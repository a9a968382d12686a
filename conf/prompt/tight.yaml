# The smallest box around the target.
kind: tight
