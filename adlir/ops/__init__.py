"""A kernel or a host function as a pure function of arrays, which is what frameworks take."""
