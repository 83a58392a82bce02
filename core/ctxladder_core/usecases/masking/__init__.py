"""Keeps each secret with those who have already seen it."""
