"""From a request to a staged run: checking it, choosing its engine, and bringing its files."""
