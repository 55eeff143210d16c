"""Reading a file or a DataFrame into columns of numbers or levels. Start at `opening`."""
