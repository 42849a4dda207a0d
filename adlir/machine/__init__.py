"""The device's side of a host program: its memory, and a log of its work that can be reversed."""
