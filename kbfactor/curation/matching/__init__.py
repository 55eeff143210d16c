"""Which entities are one: within a source (`duplicates`), and between two (`match`)."""
