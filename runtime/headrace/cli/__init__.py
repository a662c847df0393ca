"""The command line. Each command is a module of this package that exposes `command`."""
