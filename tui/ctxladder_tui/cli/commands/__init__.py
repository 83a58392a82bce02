"""One module for each command in `arguments.COMMANDS`. Its `run` takes the parsed flags and returns an exit status."""
