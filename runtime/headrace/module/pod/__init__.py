"""What a module does only in a cluster: talk to the API server, and notice its graph's deletion."""
