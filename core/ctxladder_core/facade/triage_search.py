"""Searching the sessions of triage. It is apart, so that the first rows do not wait for its imports."""

from ctxladder_core.usecases.triage_search import Hit, Searched, search_rows

__all__ = ["Hit", "Searched", "search_rows"]
