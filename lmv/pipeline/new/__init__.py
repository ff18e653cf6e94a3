"""A first study of a data file, for `lmv new`."""
