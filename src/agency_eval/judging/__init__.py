"""Prompts, samples, verdicts, gates, scores, ranks and calibration."""
