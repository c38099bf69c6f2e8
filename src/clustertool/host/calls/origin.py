"""What a job ran: its code, its variables and its packages."""
