"""The run folder. `run_files` reads and writes a run, and `folder` locks and replaces it."""
