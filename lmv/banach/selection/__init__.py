"""The choice of α and of a kernel's scale, by cross-validation."""
