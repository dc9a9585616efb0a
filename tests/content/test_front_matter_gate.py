from harness.judging import assert_found, findings, judged, posts

GOOD = {
    "yaml": "---\ntitle: 1984\ndate: 2026-03-01T04:00:00+09:00\ntags: [a]\ndraft: false\n---\n",
    "toml": '+++\ntitle = "A"\ndate = 2026-02-28T18:00:00Z\ntags = ["a"]\n+++\n',
    "json": '{\n  "title": "A",\n  "date": "Feb 3, 2026"\n}\nText\n',
    "fenced": '---json\n{"title": "A", "date": "2026-02-03"}\n---\n',
    "pelican": "Title: A: b\nDate: 2026-02-03 10:20\nTags: a, b\n\nText\n",
    "windows": "\ufeff---\r\nTitle: A\r\ndate: git Last Modified\r\n---\r\n",
    "material": "---\ntitle: A\ndate:\n  created: 2026-02-03\n---\n",
}
BAD = {
    "none": ("# Only a heading\n", '1: "title" is missing or empty: the post has no front matter'),
    "empty": ("---\nx: 1\ntitle: ' '\n---\n", '3: "title" is missing or empty'),
    "type": ("---\ntitle: A\ntags: a, b\n---\n", "3: tags: expected list"),
    "draft": ("---\ntitle: A\n\ndraft: true\n---\n", '4: "draft: true"'),
    "hidden": ("Title: A\nStatus: draft\n\n", '2: "status: draft"'),
    "seoul": ("---\ntitle: A\ndate: 2026-03-01 04:00\n---\n", "3: date: to a builder in UTC"),
    "day": ('+++\ntitle = "A"\npublishDate = 2026-03-01\n+++\n', "3: publishDate: to a builder"),
    "2026-03-01-named": ("---\ntitle: A\n---\n", "the file's name"),
    "one": ("---\ntitle: A\ndraft: 1\n---\n", "draft: 1"),
    "later": ("---\ntitle: A\npublished: 2099-01-01\n---\n", "in the future"),
    "over": ("---\ntitle: A\nunpublishdate: 2020-01-01\n---\n", "has passed"),
    "expired": ("---\ntitle: A\nexpiryDate: 2020-01-01\n---\n", "has passed"),
    "impossible": ("---\ntitle: A\ndate: 2026-02-30\n---\n", "is not a date"),
    "colon": ("\n---\ntitle: A: b\n---\n", "3: this is not valid YAML"),
    "twice": ("---\ntitle: A\ntitle: B\n---\n", '3: the key "title" is a duplicate of line 2'),
    "open": ("---\ntitle: A\n\nText\n", "1: the front matter that starts here is never closed"),
    "comma": ('{\n"title": "A",\n}\n', "3: the front matter is not valid JSON"),
    "latin": ("---\ntitle: Café\n---\n".encode("latin-1"), "2: byte 0xe9"),
    "wide": ("---\ntitle: A\n---\n".encode("utf-16"), "UTF-16"),
}


def test_each_fault_is_named_with_its_line_and_good_posts_are_left_alone(site, clock):
    site.commit({"content/old.md": "---\ndraft: true\n---\n"})
    files = posts(GOOD | {name: text for name, (text, _) in BAD.items()})
    env = clock.set("2026-03-01T04:00:30+09:00")
    run = judged(
        site,
        files,
        "front_matter",
        required="title",
        types={"tags": "list", "title": "text"},
        env=env,
    )
    assert_found(findings(run.failed_at("gate")), {name: words for name, (_, words) in BAD.items()})


def test_the_builders_zone_and_drafts_can_be_allowed(site, clock):
    files = posts({name: BAD[name][0] for name in ("seoul", "draft", "none")}) | {
        "notes.md": BAD["open"][0]
    }
    env = clock.set("2026-03-01T04:00:30+09:00")
    run = judged(
        site,
        files,
        "front_matter",
        timezone="Asia/Seoul",
        allow_draft=True,
        posts="content/**",
        env=env,
    )
    assert run.ended("dry_run").verification["gate"] == "pass"


def test_what_cannot_be_read_is_inconclusive_and_no_post_is_skipped(site):
    assert judged(site, {"a.txt": "x\n"}, "front_matter").verification["gate"] == "skipped"
    run = judged(site, posts({"js": "---js\nconst title = 'A';\n---\n"}), "front_matter")
    assert run.failed_at("gate").verification["gate"] == "inconclusive"


FORMS = {
    "plain": "---\ntitle: A\n---\n",
    "blank": "\n---\ntitle: A\n---\n",
    "toml": '+++\ntitle = "A"\n+++\n',
    "json": '{\n"title": "A"\n}\n',
    "bare": "Title: A\n\nWords.\n",
    "case": "---\nTitle: A\n---\n",
    "comment": "<!-- A note -->\n---\ntitle: A\n---\n",
}
UNREAD = {
    "_config.yml": "blank toml json bare case",
    "hugo.toml": "bare",
    "mkdocs.yml": "blank toml json case",
    "pelicanconf.py": "blank toml json",
    "astro.config.mjs": "json bare case",
    "eleventy.config.js": "blank toml json bare case",
    "unknown.conf": "",
}


def test_front_matter_that_the_sites_own_builder_would_not_read_fails(site):
    files = {f"{at}/{settings}": "" for at, settings in enumerate(UNREAD)}
    files |= {f"{at}/a/{at}-{n}.md": text for at in range(len(UNREAD)) for n, text in FORMS.items()}
    found = findings(judged(site, files, "front_matter", required="title").failed_at("gate"))
    assert set(found) == {
        f"{at}-{name}" for at, names in enumerate(UNREAD.values()) for name in names.split()
    } | {f"{at}-comment" for at in range(len(UNREAD))}
    assert "Jekyll reads front matter only at the very start" in found["0-blank"]


def test_jekylls_names_and_zone(site, clock):
    head = "---\ntitle: A\n{}---\n".format
    files = {
        "_config.yml": "timezone: Asia/Seoul\n",
        "_posts/herons.md": head("date: 2020-01-01\n"),
        "_posts/2026-3-2-later.md": head(""),
        "_posts/2026-03-01-today.md": head(""),
        "_posts/2026-03-01-minutes.md": head("date: 2026-03-01 03:00\n"),
        "_posts/2026-03-01-seconds.md": head("date: 2026-03-01 03:00:00\n"),
    }
    run = judged(site, files, "front_matter", env=clock.set("2026-03-01T04:00:30+09:00"))
    wanted = {"herons": "Jekyll ignores", "2026-3-2-later": "future", "2026-03-01-seconds": "UTC"}
    assert_found(findings(run.failed_at("gate")), wanted)


def test_an_rst_post_is_judged_by_its_fields(site):
    files = {"a.rst": "Herons\n======\n", "b.rst": "Egrets\n######\n\n:status: draft\n"}
    run = judged(site, files, "front_matter", required="title").failed_at("gate")
    assert run.failure["message"] == 'b.rst:4: "status: draft" keeps the post off the site.'
