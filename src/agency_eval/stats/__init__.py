"""Pure functions from outcomes to conclusions."""
