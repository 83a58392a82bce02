"""A plain list of messages, in the shape of the Anthropic Messages or the OpenAI Chat Completions API."""
