"""Context planning and the shrink ladder. Pure, deterministic, and blind to providers."""
