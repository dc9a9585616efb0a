"""Stores runs that are killed, waiting or ended at each stage: `record_stages.py NAME SCRATCH`.

Run it with the release's own code. The scratch folder's path is kept in the traces, so choose a
plain one, such as /tmp/gatepress-release. A fixture that has been released is never recorded again.
"""

import json
import lzma
import os
import shutil
import signal
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import psycopg

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from harness.clusters import Cluster  # noqa: E402
from harness.command import ROOT, wait_for  # noqa: E402
from harness.forges import GitHub  # noqa: E402
from harness.hosts import Reply, Server  # noqa: E402
from harness.postgres import Postgres  # noqa: E402
from harness.sites import GIT_CONFIG, Site, git, step, write  # noqa: E402

SLOT = ("--slot", "2026-03-01T04:00")
# In an order that their foreign keys allow.
TABLES = [
    "version",
    "procrastinate_workers",
    "procrastinate_jobs",
    "workers",
    "schedules",
    "slots",
    "turns",
    "runs",
    "events",
    "files",
    "drafts",
    "replies",
]


def noted(name, run="true", **keys):
    """A step that signs $LEDGER, so that a test sees what ran without trusting the trace."""
    return step(name, f'echo {name} >> "$LEDGER/$KEY"; {run}', **keys)


def drafting(name, text, then="true", **keys):
    """$BY is `release` here and `today` in tests, so each file says who drafted it."""
    mended = '$(test -s "$GATEPRESS_FEEDBACK" && echo ", mended")'
    return noted(name, f'echo "{text} by $BY{mended}" > "content/$KEY-{name}.md"; {then}', **keys)


DRAFT = [
    drafting("first", "$TOPIC", """echo '{"word": "Ebb"}' > "$GATEPRESS_OUTPUT" """),
    drafting("second", "$WORD", env={"WORD": "{{ steps.first.word }}"}),
]
ONLY_TODAY = 'test "$BY" = today'
REVIEW = {"review": "manual"}
REPAIR = {"repair": 1, "checks": [noted("lint", 'grep -q mended "content/$KEY-second.md"')]}
REVERT = {"on_failure": "revert", "probes": [noted("probe", "false")]}
BAD_PROBE = {"probes": [noted("probe", ONLY_TODAY)]}
REPORT = {"notify": [{"url_env": "CHAT", "on": ["success"]}], "ping": {"url_env": "MONITOR"}}
# A secret is read afresh on a resume, so no port is stored.
PROPOSE = {
    "secrets": ["FORGE_URL"],
    "commit": {
        "paths": ["content/**"],
        "message": "Add a post",
        "via": "pull_request",
        "forge": "github",
        "repository": "owner/site",
        "api_url": "{{ env.FORGE_URL }}",
        "token_env": "TOKEN",
    },
}

# The workflow's own keys, and the journal's line that the process dies before or after.
KILLED = {
    "in-isolate": ({}, "after", '"type":"read" "tip"'),
    "in-setup": ({}, "after", 'call_started "name":"install"'),
    "in-first-draft": ({}, "before", 'step_settled "name":"first"'),
    "in-second-draft": ({}, "after", 'call_started "name":"second"'),
    "in-checkpoint": ({}, "before", 'step_settled "name":"second"'),
    "in-check": ({}, "after", 'call_started "name":"lint"'),
    "in-repair": (REPAIR, "after", 'call_started "name":"second" "attempt":2'),
    "in-commit": ({}, "before", "call_finished Committed"),
    "push-not-landed": ({}, "after", '"type":"effect" "kind":"push" "unknown"'),
    "push-landed": ({}, "before", '"type":"effect" "kind":"push" "done"'),
    "push-done": ({}, "after", '"type":"effect" "kind":"push" "done"'),
    "in-deploy": ({}, "after", 'call_started "name":"deploy"'),
    "in-probe": ({}, "after", 'call_started "name":"probe"'),
    "undo-begun": (REVERT, "after", '"type":"revert_begun"'),
    "undo-not-landed": (REVERT, "after", '"type":"effect" revert "unknown"'),
    "undo-landed": (REVERT, "before", '"type":"effect" revert "done"'),
    "in-report": (REPORT, "after", '"type":"concluded"'),
    "request-unopened": (PROPOSE, "after", '"type":"effect" "kind":"push" "done"'),
}
# The workflow's own keys, and what `run` ends with.
LEFT = {
    "to-approve": (REVIEW, "waiting", 4),
    "to-reject": (REVIEW, "waiting", 4),
    "approved": (REVIEW, "waiting", 4),
    "request-open": (PROPOSE, "waiting", 4),
    "behind": (REVIEW, "waiting", 4),
    "success": ({}, "success", 0),
    "no-change": ({"draft": [noted("first")]}, "no_change", 0),
    "failed-check": ({"checks": [noted("lint", ONLY_TODAY)]}, "failed", 1),
    "failed-probe": (BAD_PROBE, "failed", 3),
    "cancelled": (REVIEW, "waiting", 4),
    "reverted": (REVERT, "reverted", 3),
}
BEFORE_A_JOB = {
    "job-approve": (REVIEW, "waiting", 4),
    "job-reject": (REVIEW | {"repair": 1}, "waiting", 4),
    "job-resume": (BAD_PROBE, "failed", 3),
    "job-cancel": (REVIEW, "waiting", 4),
}
HOLD = f'{ONLY_TODAY} || {{ touch "$LEDGER/held"; sleep 600; }}'
ONLY_A_JOB = {"job-run": ({},), "job-taken": ({"checks": [noted("lint", HOLD)]},)}


class Recording:
    def __init__(self, root, server, repo, cases):
        self.site, self.runs = Site(root), {}
        self.forge = GitHub(self.site, server)
        server.routes |= {"/ping": Reply("OK"), "/ping/start": Reply("OK")}
        (root / "ledger").mkdir()
        self.site.env = {
            "GATEPRESS_HOME": str(root / "state"),
            "LEDGER": str(root / "ledger"),
            "BY": "release",
            "TOKEN": self.forge.token,
            "FORGE_URL": server.url,
            "MONITOR": f"{server.url}/ping",
            "CHAT": f"{server.url.replace('http', 'json')}/chat",
        }
        self.site.workflows(
            **{key: self.definition(key, repo, keys) for key, (keys, *_) in cases.items()}
        )

    def definition(self, key, repo, keys):
        # The stand-in forge merges only into main.
        branch = "main" if keys is PROPOSE else key
        git(self.site.remote, "update-ref", f"refs/heads/{branch}", "main")
        usual = {
            "repo": repo | {"branch": branch},
            "catch_up": "3650d",
            "vars": {"topic": "Tides"},
            "env": {"KEY": key, "TOPIC": "{{ vars.topic }}"},
            "setup": [noted("install")],
            "draft": DRAFT,
            "checks": [noted("lint")],
            "deploy": [noted("deploy", 'echo "$GATEPRESS_COMMIT"')],
            "probes": [noted("probe")],
        }
        # As JSON, so that the file has no YAML anchors.
        return json.loads(json.dumps(self.site.definition(**usual | keys)))

    def leave(self, cases):
        for key, (_, outcome, code) in cases.items():
            run = self.site.gatepress("run", key, *SLOT, "--json").ended(outcome, code)
            self.runs[key] = run.trace["run_id"]

    def every_stage(self):
        site, runs = self.site, self.runs
        self.leave(LEFT)
        site.gatepress("cancel", runs["cancelled"], "--json").ended("cancelled", 1)
        later = site.gatepress("run", "behind", "--slot", "2026-03-02T04:00", "--json")
        runs["behind/skipped"] = later.ended("skipped").trace["run_id"]
        site.die_at('call_started "name":"push"', "approve", runs["approved"])
        for key, (_, where, line) in KILLED.items():
            runs[key] = site.die_at(line, "run", key, *SLOT, where=where)

    def every_job(self, database):
        """One run keeps the only worker busy, so that what is asked next stays in the queue."""
        site, runs, cluster = self.site, self.runs, Cluster(self.site, database)
        self.leave(BEFORE_A_JOB)

        def ask(*args):
            before = len(database.rows("TABLE procrastinate_jobs"))
            asking = site.start(*args)
            wait_for(lambda: len(database.rows("TABLE procrastinate_jobs")) > before)
            asking.signal(signal.SIGKILL).finish()

        # A worker's name is stored, and must not be that of whoever records.
        naming = "import socket\nsocket.gethostname = lambda: 'press'\n"
        write(site.root, {"naming/sitecustomize.py": naming})
        env = site.env | {"PYTHONPATH": str(site.root / "naming")}
        (site.root / "machines/old").mkdir(parents=True)
        (site.root / "machines/old/remote.git").symlink_to(site.remote)
        with cluster.worker("old", "--concurrency", "1", **env) as worker:
            try:
                ask("run", "job-taken", "--var", "topic=Winds")
                wait_for((site.root / "ledger/held").exists)
                ask("run", "job-run", *SLOT, "--var", "topic=Stars")
                ask("approve", runs["job-approve"])
                ask("reject", runs["job-reject"], "--feedback", "Say more of the moon")
                ask("resume", runs["job-resume"])
                ask("cancel", runs["job-cancel"])
            finally:
                cluster.pull_the_plug(worker)
        [(runs["job-taken"],)] = database.rows("SELECT id FROM runs WHERE key = 'job-taken'")

    def keep(self, archive, *names):
        root = self.site.root
        facts = {"runs": self.runs, "requests": self.forge.requests}
        write(root, {"facts.json": json.dumps(facts, indent=1)})
        for repository in (self.site.remote, self.site.checkout / ".git"):
            git(repository, "repack", "-adqn", "--keep-unreachable")
            shutil.rmtree(repository / "hooks")
        archive.parent.mkdir(parents=True, exist_ok=True)
        with (
            lzma.open(archive, "xb", preset=6 | lzma.PRESET_EXTREME) as stream,
            tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as tar,
        ):
            for name in ("facts.json", "remote.git", *names):
                tar.add(root / name, name, filter=impersonal)


def impersonal(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def on_files(root, archive):
    with Server() as server:
        recording = Recording(root, server, {"path": "../site"}, KILLED | LEFT)
        # The one case that has a checkout to fast-forward.
        git(recording.site.checkout, "checkout", "-q", "-b", "push-done")
        recording.every_stage()
    recording.keep(archive, "project", "site")


def in_a_cluster(root, archive):
    with Server() as server, closing(Postgres()) as postgres:
        database, cases = postgres.new_database(), KILLED | LEFT | BEFORE_A_JOB | ONLY_A_JOB
        recording = Recording(root, server, {"url": "../remote.git"}, cases)
        recording.site.env |= database.env
        # The worker comes first, or it would finish the runs that are killed.
        recording.every_job(database)
        recording.every_stage()
        with psycopg.connect(database.url, options="-c bytea_output=escape") as connection:
            for number, table in enumerate(TABLES):
                copying = f"COPY gatepress.{table} TO STDOUT (FORMAT csv, HEADER)"
                with connection.cursor().copy(copying) as rows:
                    write(root, {f"tables/{number:02}-{table}.csv": b"".join(rows)})
    shutil.copytree(next(ROOT.glob("gatepress/**/migrations")), root / "migrations")
    recording.keep(archive, "project/workflows.yaml", "migrations", "tables")


if __name__ == "__main__":
    stages, scratch = HERE / "releases" / sys.argv[1] / "stages", Path(sys.argv[2]).resolve()
    if stages.exists():
        sys.exit(f"{stages} is already recorded.")
    scratch.mkdir()
    write(scratch, {".gitconfig": GIT_CONFIG})
    for name in list(os.environ):
        if name.startswith(("GIT_", "GATEPRESS_", "XDG_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(HOME=str(scratch), GIT_CONFIG_NOSYSTEM="1", SUDO_USER="owner")
    on_files(scratch / "files", stages / "files.tar.xz")
    in_a_cluster(scratch / "cluster", stages / "cluster.tar.xz")
    shutil.rmtree(scratch)
