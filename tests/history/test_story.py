from harness.models import ENV, Model
from harness.nights import ids
from harness.sites import NEXT_DAY, step, write

LINT = (
    'if grep -q ":$" content/day*; then echo "$(date +%T.%N) $(mktemp -u) error: '
    'a heading ends in a colon"; exit 1; fi'
)


def test_three_nights_teach_the_fourth(site, server):
    def gatepress(*args):
        return site.gatepress(*args, env=ENV, installed=True)

    model = Model(server, lambda said: "# Notes" if "colon" in str(said) else "# Notes:")
    write(site.project, {"prompt.j2": "Write."})
    site.workflow(
        draft=[NEXT_DAY[0], model.step(to="{{ steps.day.path }}")], checks=[step("lint", LINT)]
    )
    nights = [gatepress("run", "post", "--json").failed_at("lint") for _ in range(3)]
    [lesson] = gatepress("lessons", "--json").json
    assert (lesson["runs"], "ends in a colon" in lesson["text"]) == (ids(nights), True)
    assert [[each["id"] for each in run.trace["lessons"]] for run in nights] == [
        [],
        [],
        [lesson["id"]],
    ]
    assert not (site.project / "memory").exists()

    rule = gatepress("memory", "promote", lesson["id"], "--json").json
    assert gatepress("stats", "--json").json["rules"][0]["verdict"] == "too_early"
    run = gatepress("run", "post", "--json").ended("success")
    assert rule["text"] in model.said()[0][1]
    assert [(each["id"], each["runs"]) for each in run.trace["rules"]] == [
        (rule["id"], ids(nights))
    ]
    assert ids(nights)[0] in gatepress("show", "last").out
    assert (
        "rarer. Its failure came in 3 of 3 runs before, and 0 of 1 run since"
        in gatepress("stats").out
    )
    assert gatepress("lessons", "--json").json[0]["promoted_as"] == rule["id"]
    assert gatepress("memory", "promote", lesson["id"], "--json").json == rule
