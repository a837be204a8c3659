"""One function for each command, in a file of its name, and the driver that they share."""
