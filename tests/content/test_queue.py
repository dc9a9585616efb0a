import re
from datetime import UTC, datetime

import pytest
from harness.sites import step
from hypothesis import given
from hypothesis import strategies as st

from gatepress.errors import BadValue
from gatepress.text.dates import parse_date
from gatepress.text.front_matter import parse_post
from gatepress.text.front_matter_edits import with_fields

SLOT = ("--slot", "2026-03-05T04:00")
CLEAN = "---\ntitle: Café 하루\ndate: 2026-03-01\n---\n\nWords.\n"


def dated(date):
    return f"---\ntitle: A post\n{f'date: {date}' if date else 'tags: []'}\n---\n\nWords.\n"


def queued(site, files, **keys):
    site.commit(files)
    queue = {"name": "post", "uses": "queue", "from": "drafts/**/*.md", "to": "content"} | keys
    commit = {"paths": ["content/**", "drafts/**"], "message": "{{ steps.post.path }}"}
    return site.workflow(draft=[queue], commit=commit, timezone="Asia/Seoul")


def test_due_drafts_go_one_a_run_by_date_and_then_path(site):
    dates = {
        "z": "March 1, 2026",
        "c": "2026-03-02",
        "b": "2026-03-02",
        "a": None,
        "soon": "2026-03-05 03:59",
        "later": "2026-03-05T00:00Z",
    }
    queued(
        site,
        {f"drafts/{name}.md": dated(date) for name, date in dates.items()}
        | {"drafts/README.md": "Notes"},
    )
    runs = [site.run("--slot", f"2026-03-05T04:0{minute}") for minute in range(6)]
    assert site.subjects[:5][::-1] == [
        f"content/{name}.md" for name in ("z", "b", "c", "soon", "a")
    ]
    assert "2026-03-05T00:00:00+00:00" in runs[-1].ended("skipped").trace["summary"]
    assert [name for name in site.files if "drafts" in name] == [
        "drafts/README.md",
        "drafts/later.md",
    ]


def test_a_bundle_moves_whole_with_its_keys_set_also_after_a_crash(site):
    text = "---\n# Mine\ntitle: 'Kept'  # so\ndraft: true\nplan:\n  at: 2026-03-01\n---\nWords.\n"
    fields = {
        "draft": False,
        "date": "{{ run.time }}",
        "plan": None,
        "tags": ["a", "{{ run.date }}"],
    }
    queued(
        site, {"drafts/trip/index.md": text, "drafts/trip/a.png": b"\0"}, due="plan.at", set=fields
    )
    site.die_at("draft_finished", "run", "post", *SLOT)
    site.run(*SLOT).ended("success")
    assert site.files == [
        ".gitignore",
        "content/index.md",
        "content/trip/a.png",
        "content/trip/index.md",
    ]
    assert site.published("content/trip/index.md") == (
        "---\n# Mine\ntitle: 'Kept'  # so\ndraft: false\ndate: 2026-03-05T04:00:00+09:00\n"
        'tags: ["a", "2026-03-05"]\n---\nWords.'
    )


def test_the_move_permits_no_other_deletion(site):
    site.commit({"drafts/a.md": CLEAN})
    queue = {"name": "post", "uses": "queue", "from": "drafts/*.md", "to": "content"}
    run = site.workflow(
        draft=[queue, step("tidy", "rm content/index.md")], commit={"paths": ["**"]}
    ).run()
    assert "would delete content/index.md, which" in run.failed_at("scope").failure["message"]


def test_an_empty_queue_can_skip_only_itself(site):
    assert queued(site, {"other": "x"}, on_empty="continue").run().ended("no_change").results(
        "post"
    ) == ["skipped"]


@pytest.mark.parametrize(
    "saved",
    [CLEAN.encode("utf-8-sig"), CLEAN.encode("utf-16"), CLEAN.replace("\n", "\r\n").encode()],
)
def test_a_draft_as_editors_save_it_gives_the_clean_post(site, saved):
    queued(site, {"drafts/a.md": saved}).run(*SLOT).ended("success")
    assert site.published("content/a.md") == CLEAN.strip()


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (CLEAN.encode("cp949", "replace"), "drafts/a.md:2: byte"),
        (dated("next week"), 'drafts/a.md:3: date: "next week" is not a date'),
        (dated("03/04/2026"), "either of two dates"),
        ("---\ntitle: a: b\n---\n", "drafts/a.md:2: this is not valid YAML"),
        (
            "\n---\ndate: 2099-01-01\n\nWords",
            "drafts/a.md:2: the front matter that starts here is never closed",
        ),
        (
            "+++\ntitle = 'a'\ndate = soon\n+++\n",
            "drafts/a.md:3: the front matter is not valid TOML",
        ),
    ],
)
def test_a_draft_that_cannot_be_read_is_named_and_not_overtaken(site, saved, words):
    run = queued(site, {"drafts/a.md": saved, "drafts/b.md": CLEAN}).run(*SLOT).failed_at("post")
    assert words in run.failure["message"]


def test_a_published_post_is_never_replaced(site):
    run = queued(site, {"drafts/a.md": CLEAN, "content/a.md": "Old"}).run(*SLOT).failed_at("post")
    assert "already exists" in run.failure["message"]


@pytest.mark.parametrize(
    "typed",
    [
        "2026-03-14T09:30:00Z",
        "2026-03-14 18:30:00 +0900",
        "2026-03-14T18:30+09:00",
        "2026/3/14 9:30",
        "2026. 3. 14. 09:30",
        "2026년 3월 14일 9:30",
        "14.3.2026 09:30",
        "03/14/2026 9:30 AM",
        "14/03/2026 09:30",
        "March 14th, 2026 at 9:30 am",
        "Sat, 14 Mar 2026 04:30:00 EST",
        "20260314T093000Z",
        "2026-03-14 09:30:00.000 UTC",
        "14 March 2026, 6:30 pm GMT+9",
    ],
)
def test_spellings_of_one_moment(typed):
    assert parse_date(typed, UTC) == datetime(2026, 3, 14, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "typed",
    ["2026-02-30", "2026", "3/4/26", "2026-03-14 25:00", "0001-01-01", "2026-03-14 9:30 XYZ", True],
)
def test_what_is_no_date(typed):
    with pytest.raises(BadValue):
        parse_date(typed, UTC)


HEADS = [
    "---\ntitle: >\n  Old\n\n  title\ntags:\n- a\nn: 1\n---\nBody\n",
    "---\n{title: Old, tags: [a], n: 1}\n---\nBody\n",
    '+++\ntitle = """\nOld\n"""\ntags = [\n  "a",\n]\nn = 1\n[extra]\ntitle = "Inner"\n+++\nBody\n',
    '{\n  "title": "Old", "tags": ["a"], "n": 1\n}\nBody\n',
    "# Body\n",
]


@given(
    st.sampled_from(HEADS),
    st.text(st.characters(codec="utf-8"), min_size=5),
    st.sampled_from(["title", "tags", "added"]),
)
def test_setting_a_key_changes_nothing_else(text, value, key):
    value = f"x{value}"
    before, after = parse_post(text), parse_post(with_fields(text, {key: value}))
    assert after.front_matter == before.front_matter | {key: value}
    assert after.body.strip() == before.body.strip()


def test_pelicans_lines_are_set_in_kind():
    assert (
        with_fields(
            "Title: A\nStatus: draft\n\nBody\n", {"status": "published", "tags": ["a", "b"]}
        )
        == "Title: A\nStatus: published\ntags: a, b\n\nBody\n"
    )


def test_a_part_of_a_bundle_never_goes_by_itself(site):
    files = {
        "drafts/trip/index.md": dated("2099-01-01"),
        "drafts/trip/day2.md": "Two",
        "drafts/notes.txt": "x",
    }
    queued(site, files, **{"from": "drafts/**"}).run().ended("skipped")


LATER = "title: A post\ndate: 2999-01-01\n"


@pytest.mark.parametrize(
    "saved",
    [
        f"<!-- Check the facts\nfirst -->\n---\n{LATER}---\nWords.\n",
        f"TODO proofread\n---\n{LATER}---\nWords.\n",
        f"----\n{LATER}----\nWords.\n",
        f"--\n{LATER}--\nWords.\n",
        f"\u2014\n{LATER}\u2014\nWords.\n",  # As an editor's smart dashes leave it.
        f"```yaml\n---\n{LATER}---\n```\nWords.\n",
        "{/* A note */}\n++++\ndate = 2999-01-01\n++++\nWords.\n",
    ],
)
def test_front_matter_that_no_generator_would_read_is_not_taken_for_no_date(site, saved):
    run = queued(site, {"drafts/a.md": saved}).run().failed_at("post")
    assert re.match(r"drafts/a.md:\d: this looks like front matter", run.failure["message"])


@pytest.mark.parametrize("saved", [b"", b" \r\n", b"\xef\xbb\xbf"])
def test_an_empty_draft_is_passed_over(site, saved):
    run = queued(site, {"drafts/a.md": saved, "drafts/b.md": "<!-- a -->\n----\nWords.\n"}).run()
    assert "Passed over drafts/a.md" in run.ended("success").decisions
    assert (site.subjects[0], site.run().outcome) == ("content/b.md", "skipped")


ALL = {"from": "drafts/**", "count": "all"}
HUGO = {"hugo.toml": 'baseURL = "/"\n'}


def moved(run):
    return {old.removeprefix("drafts/"): new for old, new in run.evidence("post")["moved"].items()}


def dry(site):
    return site.run("--dry-run", *SLOT).ended("dry_run")


def dated_forms(day):
    return {
        "astro.md": f"---\npubDatetime: {day}T09:00:00Z\n---\n",
        "hugo.md": f'+++\ndate = 2020-01-01\npublishDate = "{day}"\n+++\n',
        "material.md": f"---\ndate:\n  created: {day}\n  updated: 2999-01-01\n---\n",
        "plain.md": dated(day),
        "pelican.rst": f"Herons\n######\n\n:date: {day} 10:20\n\nWords.\n",
        "astray.rst": f"Herons\n######\n\nWords.\n\n:date: {day}\n",
        "untitled.md": f"Date: {day}\n\n# Herons\n",
        "emacs.org": f"#+title: Herons\n#+date: <{day} Fri>\n",
        "page.html": f'<head>\n  <meta name="date" content="{day} 22:28" />\n</head>\n',
        f"{day}-named.md": "Words.\n",
        f"{day}-bundle/index.md": "Words.\n",
        f"{day.replace('-', '/')}/nested.md": "Words.\n",
        "both.md": dated("2020-01-01"),
        "both.de.md": dated(day),
        "trip/index.md": dated(None),
        "trip/index.fr.md": dated(day),
        "series/index.md": dated("2020-01-01"),
        "series/part.md": dated(day),
    }


@pytest.mark.parametrize("due", ["date", "date.created", "plan.at"])
def test_a_date_is_found_wherever_a_generator_keeps_it(site, due):
    past = dated_forms("2020-05-01") | {
        "2999-01-01-overruled.md": dated("2020-05-01"),
        "meetup-2999-01-01.md": "Words.\n",
        "quarto.qmd": dated("last-modified"),
    }
    files = {f"drafts/past/{name}": text for name, text in past.items()}
    files |= {f"drafts/later/{name}": text for name, text in dated_forms("2099-05-01").items()}
    assert set(moved(dry(queued(site, files, due=due, **ALL)))) == {f"past/{n}" for n in past}


def test_a_key_of_ones_own_outranks_the_usual_ones(site):
    files = {"drafts/a.md": "---\ndate: 2999-01-01\ngo: 2020-01-01\n---\n"}
    assert moved(dry(queued(site, files, due="go"))) == {"a.md": "content/a.md"}


@pytest.mark.parametrize(
    ("settings", "fields", "due"),
    [
        (HUGO, {}, "2026-03-05T00:00:00+00:00"),
        ({"hugo.yaml": "timeZone: America/New_York\n"}, {}, "2026-03-05T00:00:00-05:00"),
        ({"hugo.toml": 'timeZone = "Asia/Seoul"\n'}, {}, None),
        ({"_config.yml": "future: true\n"}, {}, None),
        (HUGO, {"date": "{{ run.time }}"}, None),
    ],
)
def test_a_draft_waits_until_its_builder_would_show_it(site, settings, fields, due):
    run = queued(site, settings | {"drafts/a.md": dated("2026-03-05")}, set=fields).run(*SLOT)
    assert run.ended("skipped" if due else "success").evidence("post")["next_due"] == due


def test_quarto_has_the_month_first(site):
    files = {
        "_quarto.yml": "",
        "drafts/a.md": dated("01/04/2026"),
        "drafts/b.md": dated("4/1/2026"),
    }
    assert list(moved(dry(queued(site, files, **ALL)))) == ["a.md"]


def test_docusaurus_keeps_the_folders_that_are_a_date(site):
    files = {"drafts/x/2020/05/01/a.md": "A\n", "drafts/b-2999-01-01.md": "B\n"}
    run = dry(queued(site, files | {"docusaurus.config.ts": ""}, **ALL))
    assert moved(run) == {"x/2020/05/01/a.md": "content/2020/05/01/a.md"}


@pytest.mark.parametrize(
    ("source", "to", "folder"),
    [
        ("drafts/post-7/**", "content/posts", "content/posts/post-7"),
        ("drafts/post-7/index.md", "content/posts", "content/posts/post-7"),
        ("drafts/post-7/**", "content/post-7", "content/post-7"),
        ("drafts/post-7/**", "content/posts/trip", "content/posts/trip"),
    ],
)
def test_a_bundle_at_the_globs_root_keeps_a_folder(site, source, to, folder):
    files = {"index.md": CLEAN, "a.svg": "<svg/> \n", "notes.md": "Notes\n"}
    queued(site, {f"drafts/post-7/{n}": t for n, t in files.items()}, to=to, **{"from": source})
    assert moved(dry(site)) == {f"post-7/{name}": f"{folder}/{name}" for name in files}


@pytest.mark.parametrize("queue", ["drafts", "drafts/spring"])
def test_the_queues_own_index_stays(site, queue):
    files = {"index.md": CLEAN, "a.md": CLEAN, "b.md": dated("2999-01-01")}
    queued(site, {f"{queue}/{n}": t for n, t in files.items()}, **ALL | {"from": f"{queue}/**"})
    assert list(moved(run := dry(site)).values()) == ["content/a.md"]
    assert "It would become the index of content" in run.decisions


def test_translations_count_as_one_post_and_each_is_set(site):
    hidden = (
        "---\ntitle: {}\ndraft: true\n---\nThe same long table of {} in each language.\n".format
    )
    rst = "{}\n######\n\n:slug: herons\n:draft: true\n:lang: {}\n\nWords.\n".format
    files = {
        "a.md": hidden("Flat", "figures"),
        "a.pt-br.md": hidden("Plano", "figures"),
        "b/index.de.md": hidden("Bündel", "tides, moons, herons and the wind from the west"),
        "b/index.md": hidden("Bundle", "tides, moons, herons and the wind from the west"),
        "c.rst": rst("Herons", "en"),
        "c_fr.rst": rst("Hérons", "fr"),
    }
    site.commit({f"drafts/{n}": t for n, t in (files | {"d.md": hidden("D", "x")}).items()})
    queue = {"name": "post", "uses": "queue", "from": "drafts/**", "to": "content", "count": 3}
    said = "{{ steps.post.path }} {{ steps.post.posts | map(attribute='title') | join(',') }}"
    site.workflow(
        draft=[queue | {"set": {"draft": False}}],
        checks=[
            {"name": "head", "uses": "front_matter", "required": ["title"]},
            {"name": "new", "uses": "duplicate", "threshold": 0.9},
            step("say", 'echo "$SAID"', env={"SAID": said}),
        ],
        commit={"paths": ["**"]},
    )
    run = site.run().ended("success")
    assert run.evidence("say")["output_tail"] == "content/a.md Flat,Bundle,Herons"
    assert {n: site.published(f"content/{n}") for n in files} == {
        name: text.replace("true", "false").strip() for name, text in files.items()
    }
    site.commit({"drafts/a.rst": rst("Egrets", "en")})
    site.workflow(draft=[queue | {"count": 1}], commit={"paths": ["**"]}).run().ended("success")
    assert site.subjects[::2][:2] == ["Publish Egrets", "Publish Flat and 2 more posts"]


@pytest.mark.parametrize("count", [0, "some"])
def test_a_count_is_a_number_or_all(site, count):
    done = queued(site, {"a": ""}, count=count).gatepress("validate")
    assert (done.code, "count" in done.err) == (2, True)


@pytest.mark.needs("jekyll")
def test_jekyll_builds_what_the_queue_names(site, clock):
    files = {
        "drafts/herons.md": dated(None),
        "drafts/old.md": dated("2020-05-01 23:00 -0800"),
        "drafts/2021-1-2-named.md": dated(None),
        "drafts/trip/index.md": dated("2020-05-02"),
        "_config.yml": "permalink: /:title\n",
    }
    site.commit(files)
    queue = {"name": "post", "uses": "queue", "to": "_posts"} | ALL
    build = step("build", "jekyll build -q --disable-disk-cache -d public && ls public/*.html")
    checks = [{"name": "head", "uses": "front_matter"}, build]
    site.workflow(draft=[queue], checks=checks, commit={"paths": ["**"]}, timezone="Asia/Seoul")
    run = site.run(env=clock.set("2026-03-05T04:00:30+09:00")).ended("success")
    assert sorted(moved(run).values()) == [
        "_posts/2020-05-01-old.md",
        "_posts/2021-1-2-named.md",
        "_posts/2026-03-04-herons.md",  # It is still the 4th to a builder in UTC.
        "_posts/trip/2020-05-02-trip.md",
    ]
    built = re.findall(r"(\w+)\.html", run.evidence("build")["output_tail"])
    assert built == ["herons", "named", "old", "trip"]


@pytest.mark.parametrize(
    "settings", [{"package.json": "{}"}, {"package.json": '{"hexo": {}}', "_config.yml": ""}]
)
def test_another_generators_posts_folder_gets_no_dates(site, settings):
    queued(site, settings | {"drafts/a.md": CLEAN}, to="content/_posts")
    assert moved(dry(site)) == {"a.md": "content/_posts/a.md"}


def test_a_draft_in_another_languages_folder_stays(site):
    files = {f"drafts/{name}/a.md": dated("2020-01-01") for name in ("de", "en")}
    run = queued(site, files | {"content/de/x.md": "x"}, to="content/en/posts", count="all").run()
    assert run.ended("success").evidence("post")["moved"] == {
        "drafts/en/a.md": "content/en/posts/a.md"
    }
    assert "Passed over drafts/de/a.md" in run.decisions


@pytest.mark.parametrize(
    "settings",
    [
        {"hugo.toml": '[frontmatter]\ndate = ["released", ":default"]\n'},
        {"hugo.yaml": "frontmatter:\n  publishDate:\n    - :git\n    - released\n"},
    ],
)
def test_a_date_under_a_key_that_hugos_settings_name_is_awaited(site, settings):
    draft = {"drafts/a.md": "---\ntitle: A\nreleased: 2999-05-01\n---\nWords.\n"}
    assert "2999-05-01" in queued(site, settings | draft).run().ended("skipped").trace["summary"]
