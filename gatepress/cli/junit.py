"""Traces as JUnit XML, which CI services draw as test results."""

from xml.etree import ElementTree

import msgspec

from gatepress.cli.progress import label
from gatepress.text.wording import printable
from gatepress.trace.model import Attempt, Trace


def report(traces: list[Trace]) -> bytes:
    root = ElementTree.Element("testsuites", name="gatepress")
    for trace in traces:
        root.append(_suite(trace))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _suite(trace: Trace) -> ElementTree.Element:
    """One case for each step's last attempt. Only what ended the run counts as a failure."""
    suite = ElementTree.Element("testsuite", name=trace.workflow_key, timestamp=trace.started_at)
    for step in trace.last_attempts():
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=f"{trace.workflow_key}.{step.phase}",
            name=printable(label(step.name, step.item)),
            time=f"{step.duration_ms / 1000:.3f}",
        )
        _describe(case, step, trace)
    if trace.failure and not suite.findall("*/failure"):
        case = ElementTree.SubElement(suite, "testcase", classname=trace.workflow_key, name="run")
        ElementTree.SubElement(case, "failure", message=printable(trace.failure.message))
    suite.attrib |= {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("*/failure"))),
        "errors": "0",
        "skipped": str(len(suite.findall("*/skipped"))),
        "time": f"{sum(step.duration_ms for step in trace.steps) / 1000:.3f}",
    }
    return suite


def _describe(case: ElementTree.Element, step: Attempt, trace: Trace) -> None:
    message = printable(step.state_change.after)
    evidence = printable(msgspec.json.format(msgspec.json.encode(step.evidence)).decode())
    decisive = trace.failure is not None and trace.failure.step == step.name
    if step.result == "fail" or (step.result == "inconclusive" and decisive):
        ElementTree.SubElement(case, "failure", message=message, type=step.result).text = evidence
    elif step.result in ("skipped", "inconclusive"):
        ElementTree.SubElement(case, "skipped", message=message)
    else:
        ElementTree.SubElement(case, "system-out").text = f"{step.result}: {message}"
