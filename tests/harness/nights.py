"""Runs whose draft and verdict a test chooses."""

from harness.sites import NEXT_DAY, step

SAY = step("write", 'printf "%s\\n" "$SAY" > "$TO"', env={"TO": "{{ steps.day.path }}"})
LINT = step("lint", '! grep -Hn BAD content/day*.md || { echo "error: no bad words"; exit 1; }')


def nightly(site, **keys):
    return site.workflow(**{"draft": [NEXT_DAY[0], SAY], "checks": [LINT]} | keys)


def night(site, words, *args, env=None):
    return site.run(*args, env={"SAY": words} | (env or {}))


def ids(runs):
    return [run.json["run_id"] for run in runs]
