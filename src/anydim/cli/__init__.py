"""The command line: one file a command. Each parses, calls the library and prints.

Commands import the library inside their functions, so that `--help` starts at once.
"""
