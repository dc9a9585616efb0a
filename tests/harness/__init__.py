"""Real repositories, real loopback hosts, and the installed command."""
