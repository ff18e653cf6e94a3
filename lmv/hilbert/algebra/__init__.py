"""G as an operator: its forms, their factors, and left-out residuals."""
