"""The `jaxenv` command: a file for each subcommand."""
