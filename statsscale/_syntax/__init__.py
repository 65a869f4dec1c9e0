"""Formula text: the colon inside `scale(...)`, and rewriting a factor as it was typed."""
