"""The parts of a mixture that are solved apart: each set of related numbers, or all classes."""
