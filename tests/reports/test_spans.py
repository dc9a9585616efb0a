import socket

import pytest
from harness.agents import WRITES, drafting
from harness.hosts import Reply
from harness.sites import POST, step
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

OUTER = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
TELL = [step("write", f'echo "is $TRACEPARENT." > {POST}')]


def received(server):
    sent = [
        ExportTraceServiceRequest.FromString(each.body).resource_spans[0]
        for each in server.requests
    ]
    services = {
        a.value.string_value
        for each in sent
        for a in each.resource.attributes
        if a.key == "service.name"
    }
    return services, {span.name: span for each in sent for span in each.scope_spans[0].spans}


@pytest.fixture
def env(server):
    server.routes["/v1/traces"] = Reply("")
    return {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url}


def test_a_span_for_the_run_and_each_step_and_the_commands_parent(site, server, env):
    run = site.workflow(draft=TELL).run(env=env | {"OTEL_SERVICE_NAME": ""}).ended("success")
    services, spans = received(server)
    root = spans.pop("run post")
    assert (services, spans.keys()) == (
        {"gatepress"},
        {each["name"] for each in run.trace["steps"]},
    )
    assert {(each.trace_id, each.parent_span_id) for each in spans.values()} == {
        (root.trace_id, root.span_id)
    }
    assert site.published(POST).startswith(
        f"is 00-{root.trace_id.hex()}-{spans['write'].span_id.hex()}-0"
    )


def test_the_standard_variables_are_heeded_and_a_secret_stays_out(site, server, env):
    env |= {
        "TRACEPARENT": OUTER,
        "OTEL_SERVICE_NAME": "blog",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=docs",
        "TOKEN": "hunter2hunter2",
    }
    site.workflow(checks=[step("lint", "echo $TOKEN; false", secrets="TOKEN")]).run(
        env=env
    ).failed_at("lint")
    services, spans = received(server)
    assert (services, server.requests[0].headers["x-team"]) == ({"blog"}, "docs")
    assert f"{spans['run post'].trace_id.hex()}-{spans['run post'].parent_span_id.hex()}" in OUTER
    assert (spans["lint"].status.code, "***TOKEN***" in spans["lint"].status.message) == (2, True)
    count = len(server.requests)
    site.run(env=env | {"OTEL_SDK_DISABLED": "true"})
    assert len(server.requests) == count


def test_a_collector_that_never_answers_or_a_wrong_setting_leaves_the_run_alone(site):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
        }
        site.workflow(draft=TELL).run(env=env, installed=True).ended("success")
        site.run(env=env | {"OTEL_BSP_MAX_QUEUE_SIZE": "-1"}).ended("success")


def test_each_tool_call_is_a_span_within_its_step(site, server, env):
    turn = f"""call('fetch', 'Look it up'); update('tool_call', toolCallId='open', title='A')
{WRITES}; say('Done')"""
    drafting(site, turn, policy={"deny": ["fetch"]}).run(env=env).ended("success")
    _, spans = received(server)
    tools = {name.split()[1]: span for name, span in spans.items() if "execute_tool" in name}
    assert {each.parent_span_id for each in tools.values()} == {spans["write"].span_id}
    facts = {each.key: each.value.string_value for each in tools["fetch"].attributes}
    assert (tools.keys(), facts["gatepress.decision"], facts["gen_ai.tool.call.id"]) == (
        {"fetch", "other", "edit"},
        "denied",
        "t1",
    )
    assert (tools["fetch"].status.code, tools["edit"].status.code) == (2, 0)
