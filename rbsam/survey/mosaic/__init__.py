"""Raw lines drawn on one map grid. docs/mosaic.md states the rules."""
