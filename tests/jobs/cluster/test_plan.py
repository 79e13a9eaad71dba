from hypothesis import given
from hypothesis import strategies as st

from distsparse.jobs.cluster.plan import GraphSize, choose_partitions
from distsparse.jobs.dask.placement import place, room
from distsparse.jobs.runtime.executors import Worker


def workers(count, threads=1, memory=3e9):
    return [Worker(f"tcp://{number}", threads, int(memory)) for number in range(count)]


def points(count):
    return GraphSize(count, 30 * count, 10, 64)


def test_the_partition_count_follows_size_threads_and_memory():
    assert choose_partitions(points(70_000), workers(100)) == 1
    assert choose_partitions(points(2_000_000), workers(2)) == 2
    assert choose_partitions(points(2_000_000), workers(2, threads=4)) == 8
    assert choose_partitions(points(2_000_000), workers(100)) == 20
    assert choose_partitions(points(2_000_000), workers(1)) == 2
    assert choose_partitions(points(2_000_000), workers(1, memory=16e9)) == 1
    assert choose_partitions(points(5_000_000), workers(2, memory=4e9)) == 2


@given(
    st.integers(1, 20),
    st.integers(1, 4000),
    st.lists(st.tuples(st.integers(1, 8), st.integers(500, 16_000)), min_size=1, max_size=6),
)
def test_a_placement_fits_memory_whenever_one_can(n_partitions, megabytes, shapes):
    cluster = [Worker(f"tcp://{-i}", threads, mb * 10**6) for i, (threads, mb) in enumerate(shapes)]
    each = megabytes * 1e6
    placement = place(n_partitions, each, cluster)
    assert (placement is not None) == (sum(room(one) // each for one in cluster) >= n_partitions)
    if placement:
        assert len(placement) == n_partitions
        assert all(placement.count(one) * each <= room(one) for one in cluster)
        # Teams take their turns at workers in this order, which is what rules out a deadlock.
        assert placement == sorted(placement, key=lambda one: one.address)
