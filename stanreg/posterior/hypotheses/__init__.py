"""Hypotheses about parameters: reading them, and weighing the evidence."""
