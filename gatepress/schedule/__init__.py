"""The daemon. It only keeps time: reading the file and every run happen in other processes."""
