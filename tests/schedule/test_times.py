import json
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from pathlib import Path

import pytest
from harness.sites import step
from hypothesis import given
from hypothesis import strategies as st

from gatepress.errors import BadValue
from gatepress.schedule.timetable import SlotTrigger
from gatepress.text.schedules import parse_schedule, zone_named

CASES = json.loads(Path(__file__).with_name("cron_cases.json").read_text())["cases"]
at = datetime.fromisoformat
OK = [step("ok", "true")]


def coming(text, zone, start, count):
    return list(islice(parse_schedule(text, zone).after(at(start)), count))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_trigger_means_what_debians_cron_means(case):
    if not case["valid"]:
        with pytest.raises(BadValue):
            parse_schedule(case["expression"], case["zone"])
        return
    schedule = parse_schedule(case["expression"], case["zone"])
    previous, now = None, at(case["start"])
    for expected in map(at, case["next"]):
        previous = now = SlotTrigger(schedule).get_next_fire_time(previous, now)
        assert now == expected
        assert schedule.latest(now + timedelta(seconds=59)) == expected


@pytest.mark.parametrize("start", ["2027-03-25T12:00+01:00", "2027-10-28T12:00+02:00"])
@pytest.mark.parametrize("text", ["30 2 * * *", "0 3 * * *"])
def test_berlin_has_one_run_for_each_local_date(text, start):
    slots = coming(text, "Europe/Berlin", start, 6)
    dates = [slot.astimezone(zone_named("Europe/Berlin")).date() for slot in slots]
    assert {later - earlier for earlier, later in pairwise(dates)} == {timedelta(days=1)}


def test_helsinki_is_hourly_through_the_autumn_change():
    slots = coming("@hourly", "Europe/Helsinki", "2027-10-31T00:30+03:00", 8)
    assert {later - earlier for earlier, later in pairwise(slots)} == {timedelta(hours=1)}


def test_from_inside_the_repeated_hour_no_past_time_comes():
    [slot] = coming("30 1 * * *", "America/New_York", "2027-11-07T01:10-05:00", 1)
    assert slot == at("2027-11-08T01:30-05:00")


@given(
    st.sampled_from(["*/20 * * * *", "15,45 1-3 * * *", "0 0 * * *", "* 2 * * *", "every 7m"]),
    st.sampled_from(["Europe/Helsinki", "Australia/Lord_Howe", "America/Santiago", "UTC"]),
    st.sampled_from(["2027-03-27", "2027-04-03", "2027-09-04", "2027-10-02", "2027-10-30"]),
    st.integers(0, 2 * 86400),
)
def test_slots_rise_and_are_the_same_from_wherever_they_are_counted(text, zone, day, seconds):
    schedule, start = parse_schedule(text, zone), at(day).replace(tzinfo=UTC)
    moment = start + timedelta(seconds=seconds)
    slots = schedule.between(start - timedelta(days=2), start + timedelta(days=4))
    assert all(earlier < later for earlier, later in pairwise(slots))
    assert schedule.next(moment) == min(slot for slot in slots if slot > moment)
    assert schedule.latest(moment) == max(slot for slot in slots if slot <= moment)


def test_every_is_aligned_to_the_epoch_in_any_zone():
    for zone in ("UTC", "Asia/Kathmandu"):
        assert coming("every 7h", zone, "1970-01-02T00:00Z", 1) == [at("1970-01-02T04:00Z")]


@pytest.mark.parametrize("text", ["2027-03-02 04:00", "2027-03-01T19:00:00Z"])
def test_one_date_and_time_fires_once(text):
    assert coming(text, "Asia/Seoul", "2027-01-01T00:00Z", 3) == [at("2027-03-01T19:00Z")]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("61 4 * * *", 'the minute field "61"'),
        ("0 24 * * *", 'the hour field "24"'),
        ("0 4 32 * *", "the day-of-month field"),
        ("0 4 * june *", "the month field"),
        ("0 9 * * fri-sun", '"fri-7"'),
        ("0 9 30 2 *", "can never fire"),
        ("0 9 */31 2 1#2", "can never fire"),
        ("0 0 4 * * *", "five fields"),
        ("daily", "five fields"),
        ("@reboot", "not a schedule"),
        ("@dayly", '"@daily"'),
        ("every 500ms", "1s or more"),
        ("every 15", "not a duration"),
        ("2027-02-30 04:00", "day is out of range"),
        ("2027-03-01", "no time of day"),
        ("2020-03-01 04:00", "can never fire"),
    ],
)
def test_validate_refuses_a_bad_schedule_and_names_the_field(site, text, said):
    done = site.workflows(post={"schedule": text, "checks": OK}).gatepress("validate")
    assert done.code == 2
    assert done.err.startswith("workflows.yaml:4: workflows.post.schedule: ")
    assert said in done.err


@given(st.lists(st.text("*/-,#0159LWmon@ ", max_size=5), min_size=5, max_size=5))
def test_any_five_fields_fire_or_are_refused(words):
    try:
        schedule = parse_schedule(" ".join(words))
    except BadValue:
        return
    assert schedule.next(at("2027-01-01T00:00Z"))


def test_a_date_that_had_its_run_stays_valid(site):
    site.workflows(post={"schedule": "2020-03-01 04:00", "checks": OK})
    site.run("--slot", "2020-03-01T04:00").ended("success")
    assert site.gatepress("validate").code == 0


def test_next_gives_times_with_their_offsets(site):
    site.workflows(post={"schedule": "30 2 * * *", "timezone": "Europe/Berlin", "checks": OK})
    done = site.gatepress("next", "post", "--from", "2027-03-27T02:30", "--count", "2", "--json")
    assert done.json == ["2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"]
    assert len(site.gatepress("next", "post").out.splitlines()) == 5
    assert site.gatepress("next", "post", "--from", "soon").code == 2
    assert site.workflow().gatepress("next", "post").code == 2
