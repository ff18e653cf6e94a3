"""A solver for each kind of problem. `lmv.banach.scheme` chooses among them."""
