"""Whether a kernel is admissible: the assumptions (A1)–(A4), and the Lebesgue constant of (A4)."""
