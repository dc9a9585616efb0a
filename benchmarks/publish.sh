#!/bin/sh
# The plain script that Gatepress is compared with: publish.sh HOST, in a checkout.
set -eu
git pull -q --ff-only origin main
day=$(($(ls content | sed -n 's/^day\([0-9]*\)\.md$/\1/p' | sort -n | tail -n 1) + 1))
printf '# Day %s\n\nThe notes of day %s.\n' "$day" "$day" > "content/day$day.md"
sh -c true
sh -c true
sh -c true
git add content
git commit -q -m "Day $day"
git push -q origin HEAD:main
commit=$(git rev-parse HEAD)
until curl -fsS "$1/version.txt" | grep -q "$commit"; do sleep 0.1; done
curl -fsS "$1/day$day" | grep -q "The notes of day $day."
