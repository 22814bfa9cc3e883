"""An S3 server and a proxy before it, both on loopback, for the tests and the benchmark."""
