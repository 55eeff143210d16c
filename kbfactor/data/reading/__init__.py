"""From the rows of a table to labelled triples. The rest of the package calls `triples`."""
