"""All the code that Numba compiles: arrays in, arrays out."""
