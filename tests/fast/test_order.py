"""Which task starts first when tasks compete for cores. Each task notes its start, so no test depends on a clock."""

import json
import time
from pathlib import Path

import pytest
from msgspec.structs import astuple

from caper_like.embedded.calls import Calls
from caper_like.jobs import capacity
from caper_like.jobs.capacity import Capacity
from caper_like.wdl.call_graph import times_to_end
from caper_like.wdl.interface import CallSummary, DocumentLine
from tests.support.cli import write
from tests.support.counted import ran
from tests.support.embedded import outputs
from tests.support.executor_suite import until_exists
from tests.support.inside import Jobs


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setattr(capacity, "measure", lambda: Capacity(cpu=1, memory_mb=4096))


def noting(name, then="true"):
    return f"echo {name} >>{Path.cwd()}/counter; {then}"


def order_of(body):
    write("counter", "")
    task = (
        f"task t {{ input {{ String name  Int i = 0 }} command <<< {noting('~{name}')} >>> output {{ Int done = i }} }}"
    )
    outputs(f"version 1.0\nworkflow w {{ {body} }}\n{task}", disable_call_caching=True)
    return ran()


def call(name, after=None):
    return f'call t as {name} {{ input: name = "{name}"{f", i = {after}.done" if after else ""} }}\n'


def test_the_way_to_go_leads_through_subworkflows():
    needs = {"a": [], "sub": ["w.a"], "sub.x": [], "sub.y": ["s.x"], "sub.z": [], "b": ["w.sub"], "c": ["w.a"]}
    seconds = {"w.a": 1, "w.sub.x": 2, "w.sub.y": 4, "w.sub.z": 5, "w.b": 16, "w.c": 8}
    calls = [
        CallSummary(key, DocumentLine("w", 1), DocumentLine("w", 1), needs=each, key=f"w.{key}")
        for key, each in needs.items()
    ]
    ways = times_to_end(calls, seconds.__getitem__)
    assert [astuple(ways[key]) for key in seconds] == [(23, 22), (22, 20), (20, 16), (21, 16), (16, 0), (8, 0)]


def test_a_chain_goes_before_a_scatter_however_slow_the_engine(monkeypatch):
    for method in (Calls.take, Calls.judge):
        monkeypatch.setattr(Calls, method.__name__, lambda *given, work=method: (time.sleep(0.06), work(*given)))
    scatter = f"{call('alone')} scatter (n in range(3)) {{ {call('shard')} }}"
    order = order_of(scatter + call("one") + call("two", "one") + call("three", "two") + call("four", "three"))
    assert order == ["one", "two", "three", "alone", "four", "shard", "shard", "shard"]


def test_earlier_times_outweigh_the_number_of_tasks():
    body, times = call("one") + call("two", "one") + call("long"), Path(".launcher/times/w.json")
    assert order_of(body)[0] == "one"
    measured = json.loads(times.read_text())
    assert set(measured) == {"w.one", "w.two", "w.long"} and all(seconds >= 0 for seconds in measured.values())
    write(times, {"w.one": 1, "w.two": 1, "w.long": 3})
    assert order_of(body) == ["long", "one", "two"]
    write(times, "damaged")
    assert order_of(body)[0] == "one"


@pytest.mark.parametrize("cohorts", [("c", "c"), ("c", "another")], ids=["one cohort", "two"])
def test_priority_counts_within_a_cohort_and_waiting_between_others(cohorts):
    with Jobs(cohort=cohorts[0]) as one, Jobs(cohort=cohorts[1]) as other:
        one.wait(one.submit(until_exists("go"), name="blocker"), "running")
        early = one.submit(noting("early"), name="early", priority=1)
        one._until(lambda: early.reason)
        urgent = other.submit(noting("urgent"), name="urgent", priority=2)
        other._until(lambda: urgent.reason and len(other.executor._machine._waiters) == 2)
        write("go", "")
        one.wait(early), other.wait(urgent)
    assert ran() == (["urgent", "early"] if cohorts[0] == cohorts[1] else ["early", "urgent"])


def test_large_tasks_get_a_turn_now_and_then_among_small_urgent_ones():
    with Jobs() as jobs:
        jobs.wait(jobs.submit(until_exists("go"), name="blocker"), "running")
        large = [jobs.submit(noting("L"), name=f"large{n}", priority=1, memory=f"{n} GB") for n in (2, 3)]
        small = [jobs.submit(noting("s"), shard=n, priority=2) for n in range(10)]
        write("go", "")
        for job in (*large, *small):
            jobs.wait(job)
    assert "".join(ran()) == "ssssLssssLss"
