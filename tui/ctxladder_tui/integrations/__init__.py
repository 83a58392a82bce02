"""What runs inside an agent: the status line and the hooks. They run after every reply, so every import counts."""
