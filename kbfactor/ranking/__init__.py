"""From scores to ranks and metrics. Nothing here knows a model."""
