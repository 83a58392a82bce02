"""The inventory and plan protocol. A plan is a proposal, never permission, and nothing here changes anything."""
