"""`show --markdown`: a run, told to someone who has no access to the machine."""
