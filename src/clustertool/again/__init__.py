"""What acts on work that is there already: `retry`, `extend`, `rerun`, and `set`, `pause` and `resume`."""
