"""One module per command. Only this package sees a config."""
