"""Storage: eventsourcing on SQLite or PostgreSQL, with bodies and projections beside it."""
