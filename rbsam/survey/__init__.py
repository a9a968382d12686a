"""Survey files and boxes in, mapped outlines out."""
