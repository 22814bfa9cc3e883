"""NumPy's .npy and .npz files. `array_file.py` reads one array, and `source.py` joins arrays into records."""
