"""Looking into a fitted model, and making it smaller."""
