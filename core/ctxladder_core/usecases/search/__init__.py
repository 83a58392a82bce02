"""Finds text by its words."""
