"""A function for each operator, in a module for each family."""
