"""Look-up tables, which let a read find what it needs without replaying every event."""
