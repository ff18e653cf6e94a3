"""A model whose rows have several views, each with a kernel or all under one."""
