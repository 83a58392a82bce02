"""From a session to the protocols: its pressure, its quota, and the worker that the gate sees."""
