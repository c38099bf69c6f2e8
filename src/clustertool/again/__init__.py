"""New runs from work that is there already: `retry`, `extend` and `rerun`."""
