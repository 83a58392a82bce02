"""One Markdown file, for any other agent or a web chat. It is only written."""
