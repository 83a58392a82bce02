"""What exports removed, kept so that it can be recalled."""
