"""The Python interface: `Run`, the functions that make or take one, and the report."""
