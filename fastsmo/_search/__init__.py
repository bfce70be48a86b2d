"""The search over parameters, which shares work between its fits."""
