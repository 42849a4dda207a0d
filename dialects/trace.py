"""The numbers on which a traced kernel and the reader of its log agree."""

LEAF = 2**31
"""A node from this one on is a column of the matrix. One below it is a position in the log."""
COUNT_BITS, SITES = 20, 512
"""A record's header is `(kind * SITES + site) << COUNT_BITS`, plus its count of words."""
