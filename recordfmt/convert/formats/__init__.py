"""The formats that `convert` reads, with one module or package for each."""
