"""What a cluster shows of a running job."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from distsparse.jobs.dask.joining import _reporting
from distsparse.jobs.dask.monitor import page_address
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime.progress import Curve, Progress
from tests.browser import browser  # noqa: F401
from tests.jobs.squares import Squares, wait_until


def metrics(client, output):
    with urlopen(page_address(client).replace("/distsparse", "/metrics")) as response:
        families = text_string_to_metric_families(response.read().decode())
    samples = [sample for family in families for sample in family.samples]
    return {each.name: each.value for each in samples if each.labels.get("output") == output}


@pytest.fixture
def held_job(tmp_path, client):
    """A job that has done five of its six rounds, and the function that lets it finish."""
    job = Squares(output=tmp_path / "<b>out.zarr", script=str(tmp_path))
    (tmp_path / "5").write_text("wait")

    def finish():
        (tmp_path / "5").unlink(missing_ok=True)
        running.result()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_job, job, client=client)
        try:
            wait_until(lambda: metrics(client, job.output).get("distsparse_job_done") == 5)
            yield job, finish
        finally:
            finish()


def test_metrics_spans_and_timings(held_job, client):
    job, finish = held_job
    counters = metrics(client, job.output)
    assert counters["distsparse_job_total"] == 6
    assert counters["distsparse_job_rate"] > 0
    assert 1 <= counters["distsparse_job_curve"] <= 6
    finish()

    scheduler = client.cluster.scheduler
    assert ("experiment <b>out.zarr", "squaring") in scheduler.extensions[
        "spans"
    ].spans_search_by_name
    assert {"square", "preflight"} <= set(scheduler.task_prefixes)
    timing = ("execute", "square", "load", "seconds")
    wait_until(lambda: timing in scheduler.cumulative_worker_metrics)


def test_the_scheduler_is_shown_no_secret(client):
    job = SimpleNamespace(kind="experiment", output="s3://me:hunter2@bucket/out?sig=hunter2")
    with _reporting(client, job, Progress(), SimpleNamespace(topic="none", stop_reason=None)):
        shown = str(client.get_events("distsparse"))
    assert "s3://bucket/out" in shown
    assert "hunter2" not in shown


def test_the_page_follows_a_job(browser, held_job, client):  # noqa: F811
    _, finish = held_job
    page = browser.new_page()
    page.goto(page_address(client))
    card = page.locator("article").first
    assert "<b>out.zarr" in card.inner_text()
    assert "5 of 6" in card.inner_text()
    assert card.locator("polyline").count() == 1

    finish()
    card.get_by_text("6 of 6").wait_for()
    assert card.locator(".state").inner_text() == "done"


def test_a_curve_stays_short_and_keeps_its_ends():
    curve = Curve()
    for value in range(12_345):
        curve.add(value)
    points = curve.points()
    assert 50 <= len(points) <= 101
    assert (points[0], points[-1]) == ((1, 0), (12_345, 12_344))


def test_the_rate_follows_a_cluster_that_grows(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("distsparse.jobs.runtime.progress.time", clock)
    now = 0
    progress = Progress()
    progress.begin("solving", total=10_000, done=1000)
    for now in range(10, 1001, 10):
        progress.update(10 if now <= 800 else 100, {})

    snapshot = progress.snapshot()
    assert (snapshot["done"], snapshot["rate"], snapshot["seconds_left"]) == (3800, 10, 620)
