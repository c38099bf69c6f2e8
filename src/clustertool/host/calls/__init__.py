"""What the laptop can ask of a host. Each public function takes the session's context, and JSON values by name."""
