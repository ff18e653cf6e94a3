"""What the working-set solver minimises on its few rows, for each loss and norm."""
