"""Unknown constants inside the terms."""
