"""Targets to problems, and their solutions to one fitted model of plain arrays."""
