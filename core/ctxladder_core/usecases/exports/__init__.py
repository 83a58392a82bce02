"""The life of an export: it is written, listed, and at last pruned or undone."""
