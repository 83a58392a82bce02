"""The agents. Each is one folder here and one line in `registry`, and its name appears nowhere else in the core."""
