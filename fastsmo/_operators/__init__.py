"""Products with a kernel matrix, for training and prediction alike."""
