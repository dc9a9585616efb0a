"""What many runs say together: the index, statistics, lessons, memory, proof and pruning."""
