"""One module for each subcommand, named after it. ``cli.main`` finds them by listing this folder.

Each defines ``command``, which parses arguments, calls the library and prints. It may import the
shared modules of ``cli`` and the library, but no other command.
"""
