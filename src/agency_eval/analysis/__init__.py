"""Pure functions from measurements to findings, decisions, rankings and calibration."""
