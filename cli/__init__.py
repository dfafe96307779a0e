"""The command line. Each command's module parses and prints; `jobs` and `gallery` do the work."""
