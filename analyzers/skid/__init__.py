"""From where samples landed to the instructions that caused them."""
