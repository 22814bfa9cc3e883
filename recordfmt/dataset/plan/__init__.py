"""The nodes of a dataset's plan, one module for each. node.py has the interface, and says how to add a view."""
