"""Readers and writers. Provider names appear only in this package."""
