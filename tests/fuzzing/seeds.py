"""For each target, inputs to start from and words to splice into them."""

import typing
from pathlib import Path

import msgspec
from msgspec import inspect

from gatepress.trace.events import Event

_SIMPLE = {inspect.IntType: 1, inspect.FloatType: 0.5, inspect.BoolType: True}


def _example(kind):
    if isinstance(kind, inspect.StructType):
        tag = {kind.tag_field: kind.tag} if kind.tag else {}
        fields = (each for each in kind.fields if each.name not in ("seq", "prev"))
        return tag | {each.encode_name: _example(each.type) for each in fields}
    if isinstance(kind, inspect.UnionType):
        return _example(kind.types[0])
    if isinstance(kind, inspect.Metadata):
        return _example(kind.type)
    if isinstance(kind, inspect.LiteralType):
        return kind.values[0]
    if isinstance(kind, inspect.ListType):
        return [_example(kind.item_type)]
    if isinstance(kind, inspect.DictType):
        return {"a": _example(kind.value_type)}
    return _SIMPLE.get(type(kind), "a")


_START, *_LATER = (
    msgspec.json.encode(_example(inspect.type_info(each))).decode() + "\n"
    for each in typing.get_args(Event)
)

_SEEDS = {
    "workflow": [
        (Path(__file__).parents[2] / "workflows.yaml").read_text("utf-8"),
        "defaults: {timezone: Asia/Seoul, vars: {a: [1, {b: ~}]}}\nworkflows:\n  w:\n"
        "    schedule: '0 4 * * 1#2'\n    secrets: [KEY]\n    checks:\n"
        "    - &a {name: a, run: ['{{ vars.a[0] + 1.5 }}'], timeout: 1h30m, retries: 2}\n"
        "    - {<<: *a, name: b, if: steps.a.x | default(1), for_each: '{{ [1, 2] }}'}\n",
        "workflows:\n  w:\n    repo: {url: 'https://a.invalid/b', branch: main}\n"
        "    draft: [{name: a, uses: series, pattern: 'day{n}.md'}]\n"
        "    commit: {paths: ['*.md'], message: '{% if run.id %}A{% endif %}'}\n"
        "    checks: [{name: b, uses: visual}, {name: c, uses: front_matter}]\n"
        "    probes: [{name: d, url: 'http://a.invalid', selector: p > a, headers: {a: b}}]\n",
    ],
    "duration": ["90s", "1h30m", "1.5 d 250ms", "59.96s", "3650d"],
    "schedule": [
        "a0 4 * * *",
        "b*/20 1-3 * * sun",
        "c30 2 L 2,mar 5L",
        "d0,30 0-2 * * *",
        "e0 9 * * 1#2",
        "f@weekly",
        "gevery 1h30m",
        "h2027-11-07 01:30",
        "i2028-03-01T04:00+09:00",
    ],
    "front_matter": [
        "---\ntitle: 1.10\ndate: 1 March 2027, 9:30 pm KST\nx: &x {a: [1, true]}\n<<: *x\n---\nB",
        "---\nsummary: |\n  Old\n\n  text\ntags:\n- a\n...\n# Heading {#id}\n",
        "+++\ntitle = 'A'\ndate = 2027-03-01T09:00:00Z\nsummary = '''\nx'''\n[a.b]\nc = 1.5\n+++\n",
        '{"title": "\\u00e9", "date": "3/14/2027", "a": [null, {}]}\nBody',
        '---json\n{"summary": 1}\n---\nUnderlined\n===\n',
        "Title: A\nSummary: one\n  two\nDate: 2027년 3월 1일\n\n```\n# Code\n```\n",
    ],
    "journal_reader": [_START + "".join(_LATER), *(_START + each for each in _LATER)],
    "masking": [
        '\3\1\0s3cr3t/+ "key"\0a \1 b \2\n\3\4\r\5\6',
        "\1\0line one\nline two é\0\1\n\5line one\n\6",
        "\x61\x09\0abababab\0\7\7\7\7\5\7\6\7\1ab\7\7\7\4\7",
    ],
    "fresh": [
        "---\ntitle: A\n---\n# Owls &amp; larks\n\nSee [the nest](a.md) and ![an egg](b.png).\n",
        "<!-- no -->Tea `code` $x$ \\(y\\) $$z$$ <Chart a={1}>no</Chart> :tada: 하루 종일\n",
        "{{< note >}}no{{< /note >}} {% raw %}no{% endraw %}\n[a]: b\n\n1. First item\n",
        "<!doctype html><meta charset=euc-kr><title>A</title><p hidden>One<a href='&#65;'>Two</a>",
    ],
}
_WORDS = {
    "workflow": r"[] {} ~ *a &a !x !%ed%a0%80 <<: {{ }} {% %} \0 \u0660 1e999 0x1 --- ? | ' \n",
    "duration": "ms s m h d . 0 59 999999999 0.0005 ٣ -",
    "schedule": "* / - , # L W 0 7 29 31 59 feb sun every @ T Z +23:59 8999 ²",
    "front_matter": r"--- +++ ... summary title : = [ ] { } \" ' &x *x ! \ud800 nan # ? <<",
    "journal_reader": r"null 1e999 99999999999999999999 \ud800 [] {} fail pass checks true",
    "masking": "\1 \2 \3 \4 \5 \6 \7 \7\7\7\7 :// @ : https \x1b[m \x1b … é",
    "fresh": r"<!-- --> <A> </A> {{< >}} {% %} $$ ` ]( ![ &# ; &nbsp; ™ ² <svg> </p> \( \)",
}
SEEDS = {name: [each.encode() for each in seeds] for name, seeds in _SEEDS.items()}
WORDS = {
    name: [b" ", b"\n", *(word.encode() for word in words.split(" "))]
    for name, words in _WORDS.items()
}
