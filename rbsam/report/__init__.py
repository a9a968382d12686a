"""Figures, tables, the HTML page and W&B."""
