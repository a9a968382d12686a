"""Outline shipwrecks in side-scan sonar with a frozen Segment Anything model."""
