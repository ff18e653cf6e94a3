"""The zarr store: writing it, swapping it in and reading it back."""
