"""Kernel thread counts, task submission and BLAS thread limits."""

import math
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nid_stream.compute import threads

CGROUP_V1_FILES = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "200000 100000\n", "a/b/cpu.max": "400000 100000\n"}, 2),
        (
            "4:cpu,cpuacct:/docker/1f",
            CGROUP_V1_FILES | {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n"},
            0.5,
        ),
        ("4:cpu,cpuacct:/", CGROUP_V1_FILES | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, math.inf),
    ],
)
def test_the_quota_is_the_minimum_of_the_cgroup_and_its_parents(tmp_path, membership, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": f"5:memory:/x\n{membership}\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.read_cpu_quota(tmp_path) == quota


def test_the_quota_limits_the_threads_unless_numba_num_threads_is_set(monkeypatch):
    monkeypatch.setattr(threads, "read_cpu_quota", lambda: 2.5)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 6)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert threads.get_thread_count() == 3
    monkeypatch.setenv("NUMBA_NUM_THREADS", "6")
    assert threads.get_thread_count() == 6


def test_nested_tasks_run_once_even_when_every_pool_thread_is_blocked():
    calls = []

    def run_outer_task(index):
        get_result = threads.submit_task(calls.append, index)
        get_result(), get_result()
        return index

    pending = [threads.submit_task(run_outer_task, index) for index in range(40)]
    assert [get_result() for get_result in pending] == sorted(calls) == list(range(40))


def test_a_thread_can_learn_after_the_main_thread_has_ended():
    script = """
import threading
from nid_stream import TopicModel

def learn():
    threading.main_thread().join(60)
    assert not threading.main_thread().is_alive()
    model = TopicModel(n_topics=2, deduplicate=False)
    model.learn_many(["bank rates loan " * 100, "goal match coach " * 100] * 200)
    print(len(model.refresh().topics))

threading.Thread(target=learn).start()
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=300
    )
    assert result.stdout == "2\n", result.stderr


def test_overlapping_blas_limits_last_until_the_last_exit_and_are_then_restored():
    blas, _ = threads._find_blas_libraries()
    if not blas.info():
        pytest.skip("no loaded BLAS library has a process-wide limit")
    second_entered, first_exited = threading.Event(), threading.Event()

    def get_thread_counts():
        return {library["num_threads"] for library in blas.info()}

    def hold_second_limit():
        with threads.limit_blas_threads():
            second_entered.set()
            assert first_exited.wait(60)
            return get_thread_counts()

    with blas.limit(limits=2), ThreadPoolExecutor(1) as pool:
        with threads.limit_blas_threads():
            second = pool.submit(hold_second_limit)
            assert second_entered.wait(60)
        first_exited.set()
        assert second.result(60) == {1}
        assert get_thread_counts() == {2}
