"""The run folder, and what a user asks of a run."""
