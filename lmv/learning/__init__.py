"""The kernel, the coupling and the noise, chosen by the evidence of the labels."""
