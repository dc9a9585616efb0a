"""`init`."""

import shlex
from pathlib import Path
from typing import get_args

import click

from gatepress.cli import output
from gatepress.process.stop import stop_on_signals
from gatepress.starter import drafters, findings, layout, site


@click.command("init", epilog=output.examples("init ../blog", "init ../blog --drafter agent"))
@click.argument("folder", metavar="[SITE]", type=output.PATH, required=False)
@click.option("--repo", type=output.PATH, metavar="PATH", help="The same as SITE.")
@click.option(
    "--drafter",
    type=click.Choice(get_args(drafters.DrafterName)),
    default="queue",
    show_default=True,
    help="Who writes the posts: you, into a queue; a confined agent; or a model.",
)
@output.common_options
def command(
    folder: Path | None, repo: Path | None, drafter: drafters.DrafterName, file: Path, as_json: bool
) -> None:
    """Write a first workflow for the site whose checkout is SITE (by default, this folder).

    It reads the site's tracked files for its generator, tools and host. It runs none of them,
    overwrites nothing, and says what it could not tell.
    """
    layout.refuse_existing(file)
    with stop_on_signals() as stop:
        whole = site.read_site((folder or repo or Path()).resolve(), stop)
        found = findings.examine(whole, has_queue=drafter == "queue")
    made = layout.create_project(file, found, chosen := drafters.choose(drafter))
    facts = {
        "site": str(found.site.root / found.site.folder),
        "generator": found.generator and found.generator.name,
        "package_manager": found.tools.manager,
        "posts": found.posts,
        **{name: found.tools.checks.get(name) for name in ("format", "lint", "build")},
        "host": found.host and found.host.name,
        "agent": chosen.agent,
    }
    if as_json:
        output.print_json(
            facts | {"file": str(file), "created": list(map(str, made)), "unknown": found.doubts}
        )
        return
    lines = [f"{name.replace('_', ' '):16} {fact}" for name, fact in facts.items() if fact]
    lines += ["", f"Made {', '.join(map(str, made))}.", "", "It could not tell:"]
    lines += [f"  - {doubt}" for doubt in found.doubts]
    command = ["run-workflow", "publish", "--dry-run"] + ["--base", "HEAD"] * (
        not found.site.remote
    )
    named = ["--file", str(file)] * (file != Path("workflows.yaml"))
    if drafter == "queue":
        lines += ["", f"Next: {shlex.join(command + named)}"]
        lines += [f"Then commit and push a draft in {found.queue}/."]
    else:
        doctor = f"Try the sandbox and the rest: {shlex.join(['gatepress', 'doctor', *named])}"
        to_do = [*chosen.to_do, doctor, shlex.join(command + named)]
        lines += ["", "Next:", *(f"  {n}. {each}" for n, each in enumerate(to_do, 1))]
    output.say("\n".join(lines))
