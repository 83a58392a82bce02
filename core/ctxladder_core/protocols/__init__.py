"""The three contracts: gate and capsule, inventory, and plan. They are pure, keep no ledger and permit nothing.

It is pure: it keeps no ledger and permits nothing.

A plan is a proposal, never permission, and nothing here changes anything.
"""
