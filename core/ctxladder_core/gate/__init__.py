"""The pressure, gate and capsule protocol. It is pure: it keeps no ledger and permits nothing."""
