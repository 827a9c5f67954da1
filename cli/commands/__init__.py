"""One module for each subcommand, named after it. Its ``command`` is imported only when it runs."""
