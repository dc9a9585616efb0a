"""A month of editing, by an injected clock. What the calendar foretold is what happened."""

from harness.queues import draft, hosting, queued

DUE = {"ants": 1, "bees": 3, "crabs": 6, "doves": 11, "eels": 14, "frogs": 17, "gulls": 20}
DUE |= {"hares": 28}


def test_what_the_calendar_foretold_is_what_happened(site, server, clock):
    drafts = {}
    for name, day in DUE.items():
        text = "Eels cross the wet medow at night, and nobody sees them." * (name == "eels")
        drafts |= draft(name, f"2027-03-{day:02}T04:00:00+09:00", text)
    keys = {"review_if": "'eels' in steps.post.path", "pause_after": 3}
    queued(site, drafts, **hosting(site, server), **keys)
    site.env, away = clock.env, site.root / "away.git"
    happened, foretold = {}, {}

    def do(*args, code=0):
        done = site.gatepress(*args, "--json")
        assert done.code == code, done
        return done

    def foretell():
        slots = do("calendar", "--days", "31").json
        foretold.update(
            {
                int(s["local_time"][8:10]): (s["state"], s["path"])
                for s in slots[:31]
                if s["local_time"] < "2027-04"
            }
        )

    def nights(first, last):
        for day in range(first, last + 1):
            clock.set(f"2027-03-{day:02}T04:00:01+09:00")
            happened[day] = site.run("--slot", "latest").trace
        clock.set(f"2027-03-{last:02}T09:00+09:00")

    clock.set("2027-02-28T12:00+09:00")
    foretell()
    assert {day: path for day, (_, path) in foretold.items() if path} == {
        day: f"content/{name}.md" for name, day in DUE.items()
    }
    nights(1, 4)
    do("pause", "post", "--until", "2027-03-08", "--reason", "Holiday")
    do("skip", "post", "--slot", "2027-03-11")
    foretell()
    nights(5, 12)
    picked = do("run", "post", "--pick", "hares.md").ended("success")
    assert "date: 2027-03-12T09:00:0" in site.published("content/hares.md")
    foretell()
    nights(13, 14)
    (site.project / "mended.md").write_text(drafts["_queue/eels.md"].replace("medow", "meadow"))
    do("edit", "last", "--from", "mended.md", code=4)
    happened[14] = do("approve", "last").trace
    nights(15, 17)
    do("revert", happened[17]["run_id"]).ended("success")
    foretell()
    nights(18, 18)
    site.remote.rename(away)
    nights(19, 21)
    away.rename(site.remote)
    outage = [happened.pop(day)["outcome"] for day in (19, 20, 21)]
    assert "3 slots failed in a row" in do("status", code=1).out
    foretell()
    nights(22, 23)
    do("unpause", "post")
    foretell()
    nights(24, 31)

    def seen(trace):
        added = [path for path in trace["scope"]["files"] if path.startswith("content/")]
        if trace["outcome"] == "success":
            return "planned", added[0]
        said = {"Paused": "paused", "Skipped by": "skipped", "Skipped by post": "empty"}
        assert trace["outcome"] == "skipped", trace["summary"]
        return [state for words, state in said.items() if trace["summary"].startswith(words)][
            -1
        ], None

    assert {day: seen(trace) for day, trace in happened.items()} == {
        day: foretold[day] for day in happened
    }
    days = {
        state: [d for d in happened if foretold[d][0] == state] for state, _ in foretold.values()
    }
    assert (days["planned"], days["paused"], days["skipped"], outage) == (
        [1, 3, 9, 12, 14, 17, 24],
        [5, 6, 7, 8, 22, 23],
        [11],
        ["failed"] * 3,
    )
    assert picked.trace["requester"] == happened[1]["requester"] is not None
    assert "meadow" in site.published("content/eels.md")
    assert [path for path in site.files if path.startswith("_queue")] == ["_queue/frogs.md"]
    assert len(site.subjects) == 1 + 8 + 1  # The drafts, each post once, and the revert.
