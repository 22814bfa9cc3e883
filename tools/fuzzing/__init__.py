"""The targets of tools/fuzz. Each is a module with `check(data)`, which raises if it finds a fault, and `seeds()`."""
