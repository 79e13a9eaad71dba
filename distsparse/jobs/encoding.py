"""The stage in which workers encode a job's samples, each block into a file of its own."""

from collections.abc import Iterator
from dataclasses import replace

import zarr

from distsparse.estimators.encoding import choose_encoding
from distsparse.features.chain import FitData
from distsparse.features.encoding import Encoded, Encoding, Offer
from distsparse.jobs.runtime.executors import timed
from distsparse.jobs.runtime.run import Run
from distsparse.kernels.threads import spans
from distsparse.samples.rows import Rows, as_rows
from distsparse.samples.types import Block
from distsparse.stores import groups, locations
from distsparse.stores.blocks import BlockFiles, load_block, save_block
from distsparse.stores.chains import pack, unpack


def encode_on_workers(run: Run, offer: Offer, data: FitData) -> Encoded | None:
    """The vectors of all the samples, if the encoder is chosen. What is done is not done again."""
    folder, samples = f"{run.work}/encoded", as_rows(data.samples)
    if (encoding := _settled_encoding(run, offer, replace(data, samples=samples), folder)) is None:
        return None
    blocks, done = spans(len(samples), encoding.block_rows), set(locations.list_names(folder))
    pending = [number for number in range(len(blocks)) if f"{number}.npz" not in done]
    n_left = sum(blocks[number].stop - blocks[number].start for number in pending)

    def tasks() -> Iterator[tuple[int, Block | None]]:
        for number in pending:
            yield number, None if samples.shared else samples[blocks[number]]

    with run.phase("encoding", len(samples), "samples", len(samples) - n_left):
        shared = run.share("encoding", _together, encoding, samples if samples.shared else None)
        for count in run.map("encode", _encode_block, tasks(), shared, folder):
            run.link.advance(count)
    first = load_block(f"{folder}/0.npz")
    vectors = BlockFiles(folder, (len(samples), first.shape[1]), first.dtype, encoding.block_rows)
    return Encoded(encoding, vectors)


def _settled_encoding(run: Run, offer: Offer, data: FitData, folder: str) -> Encoding | None:
    """The first attempt chooses for all, so that one result never mixes two revisions."""
    group = zarr.open_group(groups.zarr_store(f"{folder}/choice"), mode="a")
    if "encoding" not in group.attrs:
        with run.phase("choosing an encoder"):
            if as_rows(data.samples).shared:
                chosen = run.call("choose-encoder", choose_encoding, offer, data, None)
            else:  # Sending the data would cost more than choosing here.
                chosen = choose_encoding(offer, data, None)
        group = zarr.open_group(groups.zarr_store(f"{folder}/choice"), mode="w")
        group.attrs["encoding"] = pack(group, ("encoding",), chosen and vars(chosen), {})
    state = unpack(group, group.attrs["encoding"])
    return Encoding(**state) if state else None


def _together(encoding: Encoding, samples: Rows | None) -> tuple[Encoding, Rows | None]:
    return encoding, samples


def _encode_block(
    task: tuple[int, Block | None], shared: tuple[Encoding, Rows | None], folder: str
) -> int:
    (number, block), (encoding, samples) = task, shared
    start = number * encoding.block_rows
    if block is None:
        assert samples is not None
        with timed("read"):
            block = samples[start : start + encoding.block_rows]
    with timed("encode"):
        vectors = encoding.vectors_of(block, start)
    with timed("write"):
        save_block(f"{folder}/{number}.npz", vectors)
    return block.shape[0]
