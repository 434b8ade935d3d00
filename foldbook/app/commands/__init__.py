"""What each command does within its transaction: bodies and dialects, around a domain rule."""
