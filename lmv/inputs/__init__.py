"""From a table's cells to numbers. Data files, data frames and stored models all go this way."""
