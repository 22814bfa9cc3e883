"""rf.Loader, in parts: which rows, how they are read, reading ahead, and the state."""
