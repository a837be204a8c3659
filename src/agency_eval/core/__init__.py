"""What every folder needs and no more."""
