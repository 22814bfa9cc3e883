"""Taking records out, in forms that other tools read."""
