#!/bin/sh
# Fails if one of the given files still has a drafter's placeholder in it.
grep -nE 'TODO|TBD|[Ll]orem ipsum' -- "$@" /dev/null
[ $? -eq 1 ]
