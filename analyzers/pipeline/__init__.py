"""What each instruction costs, and why."""
