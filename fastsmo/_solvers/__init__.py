"""One binary problem taken to its optimum."""
