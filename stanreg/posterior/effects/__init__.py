"""Effects on the outcome's scale: conditional effects, predictions, comparisons and slopes."""
