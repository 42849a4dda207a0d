"""Facts about a kernel. An analysis never edits the kernel."""
