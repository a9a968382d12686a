"""Fill the two tables from the store, and run a model only for what it lacks.

Nothing here imports torch until something has to be measured.
"""
