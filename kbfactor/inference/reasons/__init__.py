"""Why a fact is likely, in sentences. The rest of the package calls `explaining`."""
