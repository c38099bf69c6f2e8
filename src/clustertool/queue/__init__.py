"""The queue on SSH hosts, as the laptop sees and steers it."""
