"""From a file or a DataFrame to columns of numbers or levels. Start at `opening`."""
