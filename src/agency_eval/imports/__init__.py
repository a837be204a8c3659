"""Making a run out of results that another tool produced."""
