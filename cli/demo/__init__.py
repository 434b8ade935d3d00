"""A guided tour, and the data that it runs on."""
