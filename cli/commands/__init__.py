"""The commands, by topic. Each calls the public API and says how its result is shown."""
