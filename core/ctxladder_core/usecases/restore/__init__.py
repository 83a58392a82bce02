"""Brings back, before a session is shrunk, what lies outside its file."""
