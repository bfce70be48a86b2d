"""One problem taken to its optimum."""
