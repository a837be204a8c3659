"""The scheduler, the jobs that it carries out, and measuring and pairing trials."""
