"""The `scale` transform: from a column to its constants, and on to its scaled values."""
