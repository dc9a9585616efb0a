"""Programs written for a release keep working, and what it stored opens whole."""

import json
import runpy
import shutil
import subprocess
from pathlib import Path

import psycopg
import pytest
from harness.clusters import Cluster
from harness.sites import git
from procrastinate.schema import SchemaManager

from gatepress.cluster import schema
from gatepress.cluster.database import Database
from gatepress.trace.model import FORMAT
from gatepress.workflow import loader

HERE = Path(__file__).parent
RELEASES = sorted((HERE / "releases").iterdir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)


def test_no_public_name_is_lost_and_each_new_one_is_recorded():
    surface = runpy.run_path(HERE / "surface.py")
    promised, today = surface["promised"](), surface["today"]()
    assert surface["lost"](promised, today) == [], "users' programs may rely on these"
    assert sorted(today - promised) == [], "if they are meant to be public, run `make promises`"


def test_todays_formats_have_a_fixture_and_no_migration_was_edited():
    newest = RELEASES[-1]
    formats = {json.loads(p.read_text())["format"] for p in newest.glob("**/trace.json")}
    assert formats == {FORMAT}, "run tests/promises/record.py"
    kept, ours = (
        [(file.name, file.read_text()) for file in sorted(folder.glob("*.sql"))]
        for folder in (newest / "cluster/migrations", schema.MIGRATIONS)
    )
    assert kept == ours, "add a migration, and run tests/promises/record.py"


def unpacked(site, fixture):
    shutil.copytree(fixture / "project", site.project, dirs_exist_ok=True)
    for repository in (site.remote, site.checkout):
        stream = (fixture / "history.git-stream").read_bytes()
        subprocess.run(
            ["git", "-C", repository, "fast-import", "--quiet", "--force"], input=stream, check=True
        )
    git(site.checkout, "reset", "-q", "--hard")
    return site


def lost(old, new, place=""):
    """The places where `old` has a value, and `new` none of that type."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [each for key in old for each in lost(old[key], new.get(key, ...), f"{place}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [each for pair in zip(old, new, strict=True) for each in lost(*pair, f"{place}[]")]
    return [] if type(old) is type(new) and not isinstance(old, list) else [place]


def carry_on(site, release):
    workflows = {each["key"]: each for each in site.gatepress("status", "--json").json["workflows"]}
    steering = workflows["failed"]["pause"], workflows["finished"]["skips"]
    assert all(steering) if release.name >= "3" else not any(steering)
    runs = {each["workflow_key"]: each for each in site.gatepress("list", "--json").json}
    for key in ("finished", "interrupted", "waiting"):
        assert runs[key]["outcome"] == key.replace("finished", "success")
    for command, key in (("resume", "interrupted"), ("approve", "waiting")):
        run = site.gatepress(command, runs[key]["run_id"], "--json").ended("success")
        assert (run.results("post"), [rule["forbid"] for rule in run.trace["rules"]]) == (
            ["pass"],
            [["revolutionary"]],
        )
    for run in runs.values():
        assert site.gatepress("verify", run["run_id"]).code == 0
    assert {"content/tides1.md", "content/winds1.md", "content/stars1.md"} < {*site.files}


@each_release
def test_stored_files_open_whole_and_their_runs_go_on(site, release):
    unpacked(site, release / "files")
    workflows = loader.load(site.project / "workflows.yaml").workflows
    for stored in site.traces():
        shown = site.gatepress("show", stored["run_id"], "--json").json
        if stored["outcome"] != "running":
            assert {
                key: shown[key] for key in ("summary", "verification")
            }.items() <= stored.items()
            assert lost(stored, shown) == []
        assert site.gatepress("verify", stored["run_id"]).code == 0
        assert (
            loader.fingerprint(workflows[stored["workflow_key"]]) == stored["source_ref"]["sha256"]
        )
    for command, said in json.loads((release / "files/said.json").read_text()).items():
        assert lost(said, site.gatepress(*command.split(), "--json").json) == [], command
    carry_on(site, release)
    site.gatepress("run", "finished", "--slot", "2026-03-01T04:00", "--json").ended("skipped")


@each_release
def test_a_stored_draft_is_edited_and_a_stored_post_reverted(site, release):
    runs = {
        each["workflow_key"]: each["run_id"] for each in unpacked(site, release / "files").traces()
    }
    site.gatepress("revert", runs["finished"], "--json").ended("success")
    assert "content/tides1.md" not in site.files
    site.gatepress("edit", runs["waiting"], "--json", env={"EDITOR": "sed -i s/Notes/Words/"})
    site.gatepress("approve", runs["waiting"], "--json").ended("success")
    assert site.published("content/stars1.md") == "# Words on stars 1"


@each_release
def test_a_stored_cluster_opens_whole_and_its_queue_goes_on(
    site, database, release, clock, monkeypatch
):
    fixture = release / "cluster"
    last = (fixture / "tables/version.csv").read_text().splitlines()[1].split(",")[1]
    theirs = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    scripts = [
        *(each for each in theirs if each.name <= last),
        *sorted(fixture.glob("migrations/*")),
    ]
    database.rows("CREATE SCHEMA gatepress")
    with psycopg.connect(database.url, autocommit=True, options="-c search_path=gatepress") as link:
        for script in scripts:
            link.execute(script.read_bytes())
        for table in runpy.run_path(HERE / "record.py")["TABLES"]:
            if not (file := fixture / f"tables/{table}.csv").exists():
                continue  # That release did not have it.
            columns, _, rows = file.read_text().partition("\n")
            with link.cursor().copy(f"COPY {table} ({columns}) FROM STDIN (FORMAT csv)") as copy:
                copy.write(rows)
        link.execute("SELECT setval('procrastinate_jobs_id_seq', 1000)")
    monkeypatch.setenv("GATEPRESS_DATABASE_URL", database.url)
    Database(migrates=True).close()
    cluster = Cluster(unpacked(site, fixture), database)
    machine = cluster.machine("new", **clock.set("2026-12-31T00:00Z"))
    shutil.copytree(site.remote, machine.project.parent / "remote.git")
    machine.remote = machine.project.parent / "remote.git"
    carry_on(machine, release)
    with cluster.worker("new", **clock.env):
        cluster.idle()
    assert "content/tides2.md" in machine.files
