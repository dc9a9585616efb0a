"""A search over 100,000 messages of one workflow, as a chat's turn makes it: after two new ones."""

import itertools
import random
import sqlite3
import statistics
import time
from collections import Counter
from contextlib import closing

import msgspec

from benchmarks.retrieval import PAIRS
from gatepress.memory import embeddings, keywords
from gatepress.memory.message_index import MessageIndex
from gatepress.memory.message_search import search
from gatepress.memory.message_vectors import MessageVectors
from gatepress.memory.messages import Message, Messages
from gatepress.process.stop import Stop
from gatepress.workflow.model import Memory

COUNT = 100_000
MEANING = Memory(search="embeddings")


def measure(folder):
    chance, log = random.Random(1), Messages(folder)
    texts = _conversation(chance)
    log.folder.mkdir(parents=True)
    lines = (
        msgspec.json.encode(Message(f"m{n}", "post", "user", text, "2026-01-01T00:00:00Z", f"r{n}"))
        for n, text in enumerate(texts)
    )
    (file := log.folder / "post.jsonl").write_bytes(b"\n".join(lines) + b"\n")
    stems = keywords.stems(texts)
    counts = Counter(stem for each in stems for stem in each)
    common = [word for word, _ in counts.most_common(30)]
    queries = {
        **{
            f"questions in {language}": [intent for intent, _ in pairs[::10]]
            for language, pairs in PAIRS["languages"].items()
        },
        "only the commonest words": [" ".join(common[:n]) for n in (1, 2, 3, 5, 10, 20, 30)],
        "a pasted page": [" ".join(chance.sample(texts, 15)) for _ in range(5)],
    }

    def turn(query, setting, **options):
        log.append("post", "assistant", chance.choice(texts[1::2]), f"run{chance.random()}")
        said = log.append("post", "user", query, f"run{chance.random()}")
        began = time.perf_counter()
        found = search(folder, query, "post", setting, Stop(), [said.id], **options)
        assert found.search == setting.search, found.warnings
        return time.perf_counter() - began, found

    def warm(setting):
        for name, some in queries.items():
            turns = [turn(each, setting) for each in some]
            assert all(found.searched >= COUNT and not found.warnings for _, found in turns)
            assert any(found.hits for _, found in turns)
            taken = [seconds for seconds, _ in turns]
            yield (
                f"Search of {COUNT:,} messages by {setting.search}, warm: {name}",
                f"{statistics.median(taken):.2f} s, at most {max(taken):.2f} s",
                "0.3 s",
            )

    seconds, _ = turn("A first question", Memory())
    yield f"Indexing them ({file.stat().st_size / 2**20:.0f} MiB)", f"{seconds:.0f} s", "none"
    yield _agreement(folder, stems, counts, queries)
    yield from warm(Memory())
    turn("So that the model is downloaded and loaded", MEANING, embed_seconds=0)
    (_, before), (seconds, after) = (turn("A question", MEANING) for _ in range(2))
    yield (
        "A search by meaning while they have no vectors",
        f"{seconds:.1f} s, embedding {after.searched - before.searched}",
        "none",
    )
    _embed_the_rest(folder, file, texts)
    yield from warm(MEANING)


def _conversation(chance):
    """Half in each language, 8 words and 60 by turns. One word in ten is from 50,000 rare ones."""
    rare = ["".join(chance.choices("bcdfghklmnprtaeiou", k=7)) for _ in range(50_000)]
    weights = [*itertools.accumulate(1 / rank for rank in range(1, len(rare) + 1))]
    words = [" ".join(map(" ".join, pairs)).split() for pairs in PAIRS["languages"].values()]
    return [
        " ".join(
            chance.choices(words[n // 2 % 2], k=54 if n % 2 else 7)
            + chance.choices(rare, cum_weights=weights, k=6 if n % 2 else 1)
        )
        for n in range(COUNT)
    ]


def _agreement(folder, stems, counts, queries):
    """The index scores only some messages, so it is held against scoring every one."""
    same = Counter()
    for name, some in queries.items():
        for query in some[-5:]:
            scores = keywords.cosines(keywords.stems([query])[0], stems, counts, COUNT)
            best = {f"m{n}" for n in sorted(range(COUNT), key=lambda n: (scores[n], n))[-5:]}
            found = search(folder, query, "post", Memory(min_score=0), Stop())
            same[name] += len(best & {message.id for message, _ in found.hits})
    result = "; ".join(f"{name} {count}" for name, count in same.items())
    return "Of the 25 best by keywords for five queries, those found", result, "none"


def _embed_the_rest(folder, file, texts):
    """With 200 real vectors over and over: a search takes as long whatever their values."""
    embedder = embeddings.Embedder(MEANING, folder, Stop())
    real = embedder.embed(texts[:200])
    again = itertools.cycle(real)
    embedder.embed = lambda batch: [next(again) for _ in batch]
    [place] = folder.glob(".gatepress/messages/post.index/*.sqlite")
    with closing(sqlite3.connect(place)) as database:
        database.execute("PRAGMA synchronous = OFF")
        index = MessageIndex(database, file, Stop())
        MessageVectors(index, embedder, real[0]).fill([], float("inf"), {})
