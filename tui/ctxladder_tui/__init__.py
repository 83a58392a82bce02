"""The command line and the Textual app. They draw and print what the core decides."""
