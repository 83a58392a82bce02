"""The core's values as lines of plain text."""
