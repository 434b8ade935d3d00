"""billion-context (`bili`): its JSON session files and its `index.db`."""
