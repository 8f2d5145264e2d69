"""Training and export. Internal: the commands and the recipe file are the interface."""
