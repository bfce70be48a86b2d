"""Many binary problems turned into one fitted model of plain arrays."""
