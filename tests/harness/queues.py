"""A site with a queue of dated drafts, and a host that shows what the remote has."""

from harness.hosts import Reply, page

QUEUE = {"name": "post", "uses": "queue", "from": "_queue/**", "to": "content"}
COMMIT = {"paths": ["content/**", "_queue/**"]}
NIGHTLY = {"schedule": "0 4 * * *", "timezone": "Asia/Seoul"}


def draft(name, date=None, text=None):
    dated = f"date: {date}\n" * bool(date)
    text = text or f"All that the harbour knows about {name}, told at some length."
    return {f"_queue/{name}.md": f"---\ntitle: On {name}\n{dated}---\n\n{text}\n"}


def hosting(site, server):
    """The keys of a workflow that awaits this host's deploy, and reads its page back."""

    def post(request):
        if (path := request.path[1:]) not in site.files:
            return None
        text = site.published(path)
        return page(text.rpartition("---")[2], text.partition("title: ")[2].partition("\n")[0])

    server.routes |= {"/version": lambda _: Reply(site.tip), "*": post}
    probe = {"name": "page", "url": server.url + "/{{ steps.post.path }}", "timeout": "1s"}
    return {
        "deploy": {"uses": "version_url", "url": f"{server.url}/version", "timeout": "1s"},
        "probes": [probe | {"title": "{{ steps.post.title }}", "fresh": True}],
    }


def queued(site, drafts, queue=None, **keys):
    site.commit(drafts)
    return site.workflow(**{"draft": [QUEUE | (queue or {})], "commit": COMMIT} | NIGHTLY | keys)
