"""`init`: a first workflow for a site that exists."""
