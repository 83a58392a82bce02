"""The ways in which sessions are kept: JSON Lines, one JSON document, SQLite. It only reads, and knows no agent."""
