"""What each command does. Each takes the parsed flags and returns an exit status."""
