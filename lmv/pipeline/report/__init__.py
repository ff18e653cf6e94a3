"""What a store says, in words and figures. Everything here reads the store alone."""
