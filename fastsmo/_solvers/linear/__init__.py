"""Linear problems, solved for their weights and without a kernel matrix."""
