"""Parts that the agents' readers and writers share."""
