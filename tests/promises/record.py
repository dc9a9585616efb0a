"""Stores what today's Gatepress writes as a release's fixture: `record.py NAME SCRATCH_FOLDER`.

Run it when a stored format changes. The scratch folder's path is kept in the traces, so choose a
plain one. A fixture that has been released is never recorded again.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from harness.command import wait_for  # noqa: E402
from harness.daemons import Clock, Daemon  # noqa: E402
from harness.hosts import Server  # noqa: E402
from harness.models import ENV, Model  # noqa: E402
from harness.postgres import Postgres  # noqa: E402
from harness.sites import GIT_CONFIG, Site, git, write  # noqa: E402

from gatepress.cluster import schema  # noqa: E402

TABLES = [
    "version",
    "schedules",
    "slots",
    "turns",
    "runs",
    "events",
    "files",
    "drafts",
    "steering",
    "procrastinate_jobs",
]
READERS = ("list", "stats", "lessons", "memory list", "memory status", "validate", "next finished")
WORKFLOWS = """\
version: 1
defaults:
  timezone: Asia/Seoul
  repo: {REPO}
  draft:
    - {name: day, uses: series, pattern: "content/{{ vars.topic }}{n}.md"}
    - {name: post, uses: template, template: jobs/post.md.j2, to: "{{ steps.day.path }}"}
  checks:
    - {name: written, run: [test, -s, "{{ steps.day.path }}"], timeout: 1m}
    - {name: short, uses: short, most: 500}
  commit: {paths: ["content/**"], message: "Add {{ steps.post.title }}"}
workflows:
  finished: {schedule: "0 4 * * *", catch_up: 3650d, vars: {topic: tides}}
  interrupted: {vars: {topic: winds}}
  waiting: {vars: {topic: stars}, review: manual}
  failed:
    repo:
    commit:
    checks: [{name: lint, run: "echo 'error: too long'; exit 1"}]
    draft:
      - {name: ask, uses: llm, provider: openai, model: small, key_env: MODEL_KEY,
         prompt: jobs/prompt.j2,
         base_url: "{{ vars.model }}"}
"""
PLUG_IN = """\
from gatepress.plugin import Kind, StepContext, Verdict


class Short(Kind):
    most: int

    def run(self, step: StepContext) -> Verdict:
        size = sum(step.path(name).stat().st_size for name in step.files)
        return Verdict("pass" if size <= self.most else "fail", f"It has {size} bytes.")
"""


def project(root, repo):
    site = Site(root)
    os.environ["GATEPRESS_HOME"] = str(root / "state")
    files = {
        "workflows.yaml": WORKFLOWS.replace("REPO", repo),
        "jobs/post.md.j2": "# Notes on {{ vars.topic }} {{ steps.day.next }}\n",
        "jobs/prompt.j2": "Write one line.\n",
        "gates/short.py": PLUG_IN,
    }
    write(site.project, files)
    rule = ("No hype", "--category", "prohibition", "--forbid", "revolutionary")
    assert site.gatepress("memory", "add", *rule).code == 0
    site.gatepress("run", "finished", "--slot", "2026-03-01T04:00", "--json").ended("success")
    site.gatepress("run", "waiting", "--json").ended("waiting", 4)
    assert site.gatepress("pause", "failed", "--reason", "Being mended").code == 0
    assert site.gatepress("skip", "finished", "--slot", "2099-01-01").code == 0
    site.die_at("call_started written", "run", "interrupted")
    return site


def keep(site, target, source):
    left_out = shutil.ignore_patterns(".gatepress", ".gitignore")
    shutil.copytree(site.project, target / "project", ignore=left_out)
    stream = subprocess.check_output(["git", "-C", source, "fast-export", "--all"])
    (target / "history.git-stream").write_bytes(stream)


def on_files(root, target):
    site = project(root, "path: ../site")
    with Server() as server:
        Model(server, "One line.")
        for _ in range(3):
            site.gatepress(
                "run", "failed", "--var", f"model={server.url}/v1", "--json", env=ENV
            ).failed_at("lint")
    with Daemon(site, Clock(root).set("2026-03-01T05:00+09:00")):
        pass
    said = {each: site.gatepress(*each.split(), "--json").json for each in READERS}
    for clone in site.clones:  # A fixture has no state folder, and a run looks here too.
        git(site.checkout, "fetch", "-q", clone, "refs/gatepress/drafts/*:refs/gatepress/drafts/*")
    keep(site, target, site.checkout)
    (target / "said.json").write_text(json.dumps(said, indent=1) + "\n")


def in_a_cluster(root, target):
    with closing(Postgres()) as server:
        database = server.new_database()
        os.environ.update(database.env)
        site, clock = project(root, "url: ../remote.git"), Clock(root)
        site.gatepress("list")
        with Daemon(site, clock.set("2026-03-02T03:00+09:00")) as daemon:
            wait_for(lambda: database.rows("TABLE schedules"))
            clock.set("2026-03-02T04:00+09:00")
            daemon.wait_for("enqueued")
        shutil.rmtree(site.project / "traces")
        keep(site, target, site.remote)
        shutil.copytree(schema.MIGRATIONS, target / "migrations")
        with psycopg.connect(database.url) as connection:
            for table in TABLES:
                copying = f"COPY gatepress.{table} TO STDOUT (FORMAT csv, HEADER)"
                with connection.cursor().copy(copying) as rows:
                    write(target, {f"tables/{table}.csv": b"".join(rows)})


if __name__ == "__main__":
    release, scratch = HERE / "releases" / sys.argv[1], Path(sys.argv[2]).resolve()
    scratch.mkdir()
    write(scratch, {".gitconfig": GIT_CONFIG})
    os.environ.update(HOME=str(scratch), GIT_CONFIG_NOSYSTEM="1", SUDO_USER="editor")
    on_files(scratch / "files", release / "files")
    in_a_cluster(scratch / "cluster", release / "cluster")
    shutil.rmtree(scratch)
