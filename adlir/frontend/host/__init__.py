"""Imports a host function, with its launches, its copies and its memory."""
