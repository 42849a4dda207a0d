"""Checks a call and runs its compiled program. Nothing here imports xDSL."""
