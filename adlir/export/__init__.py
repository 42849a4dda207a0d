"""Writes a kernel's gradient as CUDA C++ that needs nothing of adlir."""
