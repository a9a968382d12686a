"""The browser app. Like the commands, it only calls the library."""
