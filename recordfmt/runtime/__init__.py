"""What a process shares among all its datasets: threads, fork hooks and timing."""
