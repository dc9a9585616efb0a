"""Fuzzes our parsers with atheris: `python tests/fuzzing/fuzz.py [TARGET] [--seconds N]`.

Without a target, each has its turn. The corpus is thrown away. An input that breaks an invariant
is kept in a temporary folder, which is named; add it to `test_properties.py` with the mend.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))


def fuzz(name, options):
    """Never returns: libFuzzer ends the process."""
    import atheris

    with atheris.instrument_imports(include=["gatepress", "cronsim", "tomllib"]):
        # Gatepress imports these on first use, which would be too late to instrument them.
        import tomllib  # noqa: F401

        import cronsim  # noqa: F401
        from fuzzing.targets import TARGETS

    atheris.Setup([sys.argv[0], *options], TARGETS[name])
    atheris.Fuzz()


def passes(name, seconds):
    from fuzzing.seeds import SEEDS, WORDS

    findings = Path(tempfile.mkdtemp(prefix=f"gatepress-{name}-"))
    with tempfile.TemporaryDirectory() as folder:
        corpus, words = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        for number, seed in enumerate(SEEDS[name]):
            (corpus / str(number)).write_bytes(seed)
        words.write_text(
            "".join('"\\x' + each.hex(" ").replace(" ", "\\x") + '"\n' for each in WORDS[name])
        )
        options = [f"-max_total_time={seconds}", "-timeout=10", "-print_final_stats=1"]
        options += ["-verbosity=0", f"-dict={words}", f"-artifact_prefix={findings}/", corpus]
        print(f"Fuzzing {name} for {seconds} s.", flush=True)
        code = subprocess.call(
            [sys.executable, __file__, "--child", name, *options],
            stdin=subprocess.DEVNULL,
            env=os.environ | {"TMPDIR": folder},
        )
    if not any(findings.iterdir()):
        findings.rmdir()
    return code == 0


def main():
    from fuzzing.seeds import SEEDS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", choices=SEEDS)
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: 60)")
    asked = parser.parse_args()
    names = [asked.target] if asked.target else SEEDS
    if failed := [name for name in names if not passes(name, max(asked.seconds, 1))]:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        fuzz(sys.argv[2], sys.argv[3:])
    else:
        main()
