"""`eval`: kept nights, replayed through the checks, drafted again, or exported."""
