"""What a curator works on: missing facts, doubtful facts and duplicates, and verdicts on them."""
