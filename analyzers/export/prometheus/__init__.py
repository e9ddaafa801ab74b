"""The service's series: what they add up, how many there may be, and their exposition."""
