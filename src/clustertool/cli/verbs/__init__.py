"""A file for each verb. It declares its flags, calls the API, and prints."""
