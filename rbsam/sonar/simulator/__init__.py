"""Simulated side-scan surveys, whose wrecks have known places, sizes and heights."""
