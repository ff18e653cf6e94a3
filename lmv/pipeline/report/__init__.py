"""Reports on a store, in words and figures. Everything here reads nothing but the store."""
