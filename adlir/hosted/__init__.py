"""Calls of host functions: their arguments, their memory, and the way to the device."""
