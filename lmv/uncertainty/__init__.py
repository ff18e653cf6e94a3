"""How sure a fit is, what it rests on, and which labels would help it most."""
