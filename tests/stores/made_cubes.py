"""Finished cubes with chosen contents, made without running a job."""

import numpy as np

from distsparse.stores import cubes, groups


def make_cube(location, kind, classes, ids, chunk=3, **values):
    ids = np.asarray(ids)
    cube = cubes.create_cube(
        location,
        kind,
        attributes={"job_id": "test"},
        coordinates={"class": classes},
        sizes={"sample": len(ids)} | ({"rank": 5} if kind == "classification" else {}),
        chunks={"sample": chunk},
        id_dtype=ids.dtype,
        optional=values.keys(),
    )
    cube.write({}, **{"sample": ids, "status": np.ones(len(ids)), **values})
    groups.publish(location, {"complete": True})
    return location
