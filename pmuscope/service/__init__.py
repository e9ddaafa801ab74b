"""`pmuscope serve`: the always-on service."""
