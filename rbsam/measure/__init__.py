"""Fill the two tables from the store, and run a model only for what the store lacks.

Each table has a file that reads it without torch, beside the LightningModule that fills it.
"""
