"""How often a run is taken up unasked."""

MOST_AUTOMATIC_RESUMES = 3
# Workers are also stopped in good order, for upgrades, so their deaths are counted apart.
MOST_TRIES, MOST_HAND_OVERS = 3, 10
