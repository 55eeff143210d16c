"""A curator's verdicts: the `sheet` that collects them, `reviewing` it, and `learning` from it."""
