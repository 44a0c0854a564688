"""Answers from the draws: predictions, summaries, criteria and effects."""
