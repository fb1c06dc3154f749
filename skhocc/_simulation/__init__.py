"""Running equations forward in time."""
