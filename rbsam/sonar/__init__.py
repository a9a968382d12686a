"""Raw side-scan lines: readers, navigation, bottom tracking and gain."""
