"""What the API does: commands, queries and maintenance, each inside a transaction."""
