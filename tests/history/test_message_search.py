import json
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import msgspec
import pytest
from harness.hosts import data
from hypothesis import given, settings
from hypothesis import strategies as st

from gatepress.memory import message_index, message_search, message_vectors
from gatepress.memory.messages import Message, Messages
from gatepress.process.stop import Stop
from gatepress.workflow.model import Memory

SAID = ["Compress the images, please.", "Why did last night fail?", "이미지는 항상 압축해 주세요."]


def say(project, *texts, key="post"):
    file = Messages(project).folder / f"{key}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    known = Messages(project).count()[0]
    with file.open("ab") as stream:
        for n, text in enumerate(texts, known):
            stream.write(msgspec.json.encode(Message(f"m{n}", key, "user", text, "", "")) + b"\n")
    return file


def search(project, query, key="post", setting=None, **options):
    return message_search.search(project, query, key, setting or Memory(), Stop(), **options)


def texts(*args, **options):
    return [message.text for message, _ in search(*args, **options).hits]


def kept(project):
    return b"".join(p.read_bytes() for p in (project / ".gatepress").rglob("*") if p.is_file())


@pytest.fixture
def ollama(server):
    def embed(request):
        given = json.loads(request.body)["input"]
        pictures = [any(word in each for word in ("image", "Picture")) for each in given]
        return data({"embeddings": [[3, 0] if each else [0, 2] for each in pictures]})

    server.routes["/api/embed"] = embed
    return Memory(search="ollama", base_url=server.url)


def test_messages_are_found_in_both_languages_and_by_workflow(tmp_path):
    assert (search(tmp_path, "image").searched, kept(tmp_path)) == (0, b"")
    say(tmp_path, *SAID)
    say(tmp_path, "An image", key="other")
    assert texts(tmp_path, "compressing an image") == SAID[:1]
    assert texts(tmp_path, "이미지를 압축하세요") == SAID[2:]
    assert texts(tmp_path, 'NOT "image* OR (stems: NEAR') == SAID[:1]
    assert texts(tmp_path, "image", None) == ["An image", SAID[0]]
    assert texts(tmp_path, "image", None, Memory(top_k=1)) == ["An image"]
    assert texts(tmp_path, "image", None, Memory(min_score=0.9)) == ["An image"]
    found = search(tmp_path, "image", without=["m0", "unknown"])
    assert (found.hits, found.searched, found.warnings) == ([], 2, [])


@settings(max_examples=25, deadline=None)
@given(st.text(st.characters(codec="utf-8")), st.text())
def test_any_message_and_any_query_are_text(tmp_path_factory, text, query):
    say(project := tmp_path_factory.mktemp("chat"), f"{text} marker")
    found = search(project, f"marker {query}", setting=Memory(min_score=0))
    assert (found.warnings, [0 < score <= 1 for _, score in found.hits]) == ([], [True])


def test_the_index_follows_its_file(tmp_path):
    file = say(tmp_path, *SAID)
    assert texts(tmp_path, "zebra") == []
    line = msgspec.json.encode(Message("z", "post", "user", "A zebra", "", ""))
    for part, expected in ((line[:20], []), (line[20:], ["A zebra"]), (b"\n{torn", ["A zebra"])):
        with file.open("ab") as stream:
            stream.write(part)
        assert texts(tmp_path, "zebra") == expected
    Messages(tmp_path).append("post", "user", "Zebras", "run")
    assert texts(tmp_path, "zebra") == ["Zebras", "A zebra"]
    file.write_bytes(file.read_bytes().replace(b"A zebra", b"A camel"))
    assert (texts(tmp_path, "camel"), b"A zebra" in kept(tmp_path)) == (["A camel"], False)
    file.unlink()
    assert (texts(tmp_path, "camel"), b"camel" in kept(tmp_path)) == ([], False)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda saved: b"",
        lambda saved: b"no database" * 100,
        lambda saved: saved[: len(saved) // 2],
        lambda saved: saved.replace(b'"text"', b'"tex\xff"'),
        lambda saved: saved.replace(b"\0\0\x80\x3f", b"\xff" * 4),
    ],
)
def test_a_damaged_index_is_made_anew(tmp_path, ollama, spoil):
    say(tmp_path, *SAID)
    before = search(tmp_path, "Pictures", setting=ollama)
    [index] = (tmp_path / ".gatepress").rglob("*.sqlite")
    index.write_bytes(spoil(index.read_bytes()))
    assert (search(tmp_path, "Pictures", setting=ollama), len(before.hits)) == (before, 1)


def test_a_search_answers_where_no_index_can_be_kept(tmp_path):
    say(tmp_path, *SAID)
    (tmp_path / ".gatepress").write_text("")
    found = search(tmp_path, "image")
    assert (len(found.hits), "cannot be kept" in found.warnings[0]) == (1, True)


def test_old_messages_are_found_by_a_rare_word_or_by_common_ones_together(tmp_path, monkeypatch):
    monkeypatch.setattr(message_index, "_MOST_MATCHES", 20)
    say(tmp_path, "post zebra", "post draft", *["post today", "draft today"] * 50)
    assert texts(tmp_path, "zebra post today")[0] == "post zebra"
    assert texts(tmp_path, "draft post")[0] == "post draft"
    assert search(tmp_path, "today").hits[0][0].id == "m100"


def test_a_backlog_is_embedded_a_little_at_a_time_and_each_message_once(tmp_path, ollama, server):
    say(tmp_path, "Pictures, please", "An old image", *["Filler"] * 300, "A new image")
    found = search(tmp_path, "Pictures", setting=ollama, embed_seconds=0)
    assert [each.text for each, _ in found.hits] == ["A new image", "Pictures, please"]
    assert (found.searched, "287 older messages" in found.warnings[0]) == (16, True)
    found = search(tmp_path, "Pictures", setting=ollama, embed_seconds=60, without=["m302"])
    assert ([each.id for each, _ in found.hits], found.warnings) == (["m1", "m0"], [])
    say(tmp_path, "The last image")
    assert texts(tmp_path, "Pictures", setting=ollama)[0] == "The last image"
    assert sum(len(json.loads(each.body)["input"]) for each in server.requests) == 304 + 3


def test_without_numpy_the_newer_messages_are_searched(tmp_path, ollama, monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    monkeypatch.setattr(message_vectors, "_BLOCK", 2)
    say(tmp_path, "An old image", *["Filler"] * 40, "A new image")
    found = search(tmp_path, "Pictures", setting=ollama, embed_seconds=60)
    assert ([each.text for each, _ in found.hits], found.searched) == (["A new image"], 32)
    assert "NumPy" in found.warnings[0]


@pytest.mark.parametrize(
    ("answer", "said"),
    [(data({"error": "no model"}, 404), "ollama pull"), (data({"embeddings": [[]]}), "empty")],
)
def test_keywords_stand_in_for_a_model_that_fails(tmp_path, ollama, server, answer, said):
    say(tmp_path, *SAID)
    server.routes["/api/embed"] = answer
    found = search(tmp_path, "image", setting=ollama)
    assert (found.search, len(found.hits)) == ("keywords", 1)
    assert said in found.warnings[0]


def test_dropping_the_index_leaves_nothing_of_a_message(tmp_path, ollama):
    say(tmp_path, *SAID)
    search(tmp_path, "Pictures", setting=ollama)
    assert b"Compress" in kept(tmp_path)
    message_search.drop_index(tmp_path)
    assert kept(tmp_path) == b"*\n"


def test_several_processes_share_an_index(tmp_path):
    say(tmp_path, *["Filler"] * 500)
    with ProcessPoolExecutor(3, get_context("fork")) as pool:
        asked = []
        for n in range(12):
            Messages(tmp_path).append("post", "user", f"word{n}", f"run{n}")
            asked.append(pool.submit(message_search.search, *asking(tmp_path, f"word{n}")))
            if n % 4 == 1:
                message_search.drop_index(tmp_path)
        found = [each.result() for each in asked]
    assert [([m.text for m, _ in each.hits], each.warnings) for each in found] == [
        ([f"word{n}"], []) for n in range(12)
    ]


def asking(project, query):
    return project, query, "post", Memory(), Stop()
