"""The paper's analyses, as numpy functions of the measured tables."""
