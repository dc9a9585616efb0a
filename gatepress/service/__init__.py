"""All that a person or a program can ask. The command line and the server only parse and print."""
