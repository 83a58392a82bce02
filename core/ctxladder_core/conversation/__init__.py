"""The provider-neutral form of a session, and the facts that follow from it."""
