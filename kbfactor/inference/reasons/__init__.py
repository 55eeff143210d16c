"""Why a fact is likely, in sentences. Start at `explaining`."""
