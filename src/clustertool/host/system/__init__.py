"""What Linux offers: processes, sockets, memory, logins, bash, and the frames of a session."""
