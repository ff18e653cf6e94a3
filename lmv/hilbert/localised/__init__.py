"""Reductions for operator-valued kernels, whose points have their own outputs."""
