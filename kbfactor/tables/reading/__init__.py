"""Reading a file or a DataFrame: `grid` gives its cells as text, and `columns` their values."""
