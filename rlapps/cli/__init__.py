"""The command line. Each module parses and prints; the work is done below it."""
