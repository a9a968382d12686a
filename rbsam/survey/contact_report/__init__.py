"""contacts.html: one self-contained page with a map, a list, and a sheet for each contact."""
