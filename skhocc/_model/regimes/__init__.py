"""The times at which a long recording's equations changed."""
