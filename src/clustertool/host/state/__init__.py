"""The records in a state folder, and the state of jobs that follows from them."""
