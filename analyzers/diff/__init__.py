"""What changed between two sets of runs by more than noise."""
