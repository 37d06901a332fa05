"""Real processes for tests: Redis in its topologies, and the service."""
