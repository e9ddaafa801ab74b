"""The training programs. Those whose names agree up to the hyphen are near twins."""
