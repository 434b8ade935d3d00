"""The ledger as a schema in a PostgreSQL database."""
