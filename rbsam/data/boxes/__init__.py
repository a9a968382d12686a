"""Boxes and contacts, as tables, labelling tools and GIS programs write them."""
