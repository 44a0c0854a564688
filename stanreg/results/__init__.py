"""What a fit shows: its summary, warnings, tables, figures and report."""
