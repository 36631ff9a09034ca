"""examples/climate.py on a large cube: its memory, its results, and xarray on Dask beside it.

    python benchmarks/climate.py [--days 2048] [--folder DIR]      2,048 days of 360 x 728 are 2 GiB

It needs `dask[array,diagnostics]`. Without the second extra, Dask keeps an ImportError and with it the frames that
first imported it, so an array that they hold is never freed.

Each library reads the same Zarr store, computes the example's results, and writes a store. Times leave out imports.
"""

import argparse
import json
import os
import resource
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy
import xarray
import zarr

ROWS, COLUMNS = 360, 728
example = runpy.run_path(str(Path(__file__).parent.parent / "examples/climate.py"))
np, analyse = example["np"], example["analyse"]
warnings.filterwarnings("ignore", "Consolidated metadata")


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def make(folder, days):
    example["invent"](folder / "cube.zarr", days, ROWS, COLUMNS)


def with_granum(folder, _):
    np.comm.Barrier()
    begin = time.perf_counter()
    results = analyse(example["read"](folder / "cube.zarr", "temperature"))
    np.save_zarr(folder / "granum.zarr", results)
    seconds = time.perf_counter() - begin
    example["draw"](results, folder / "climate.png")
    np.print(json.dumps([seconds, max(np.comm.allgather(peak()))]))


def analyse_for_dask(cube):
    """The example's `groupby(...) - climatology` gives Dask a chunk a day, and millions of tasks. This does not."""
    climatology = cube.groupby("time.month").mean().chunk(month=-1)
    anomaly = (cube - climatology.sel(month=cube.time.dt.month).chunk(time=-1)).drop_vars("month")
    running = anomaly.rolling(time=31, center=True, min_periods=16).mean()
    last_year = anomaly.isel(time=slice(-365, None)).mean("time")
    smoothed = last_year.rolling(lat=5, lon=5, center=True, min_periods=1).mean()
    return xarray.Dataset({"climatology": climatology, "anomaly": anomaly, "running": running, "smoothed": smoothed})


def with_dask(folder, _):
    import dask

    dask.config.set(scheduler="threads", num_workers=len(os.sched_getaffinity(0)))
    begin = time.perf_counter()
    # Whole time series in each chunk: of the chunkings tried, the fastest.
    cube = xarray.open_zarr(folder / "cube.zarr", chunks={"time": -1, "lat": ROWS // 4})["temperature"]
    results = analyse_for_dask(cube.drop_encoding())
    results = results.chunk({"time": 32, "lat": ROWS // 4, "lon": -1, "month": -1})
    # The same codecs and settings as Granum's, which are faster than Zarr's defaults.
    encoding = {name: {"compressors": cube.encoding["compressors"]} for name in results.data_vars}
    results.to_zarr(folder / "dask.zarr", encoding=encoding, write_empty_chunks=True)
    print(json.dumps([time.perf_counter() - begin, peak()]))


def compare(folder, _):
    """With xarray on NumPy, a band of latitudes at a time; the bands overlap by the reach of the smoothing."""
    cube = xarray.open_zarr(folder / "cube.zarr", chunks=None)["temperature"]
    ours, worst = xarray.open_zarr(folder / "granum.zarr", chunks=None), 0.0
    for start in range(0, ROWS, ROWS // 4):
        band = slice(start, start + ROWS // 4)
        wanted = analyse(cube.isel(lat=slice(max(start - 2, 0), band.stop + 2)).load()).sel(lat=cube.lat[band])
        for name, values in wanted.items():
            got = ours[name].isel(lat=band).load()
            xarray.testing.assert_allclose(got, values, rtol=0, atol=2e-3)
            worst = max(worst, float(numpy.nanmax(abs(got.values - values.values))))
    print(json.dumps(worst))


PARTS = {part.__name__: part for part in (make, with_granum, with_dask, compare)}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--days", type=int, default=2048)
parser.add_argument("--folder", type=Path, help="where the stores go for a while")
parser.add_argument("--part", choices=PARTS, help=argparse.SUPPRESS)
options = parser.parse_args()
if options.part:
    sys.exit(PARTS[options.part](options.folder, options.days))

with tempfile.TemporaryDirectory(dir=options.folder) as scratch:

    def job(part, ranks=1):
        command = [sys.executable, __file__, "--part", part, "--folder", scratch, "--days", str(options.days)]
        variables = os.environ | {"GRANUM_GATHER": "error"}
        launcher = ["mpirun", "-n", str(ranks)] * (ranks > 1)
        done = subprocess.run([*launcher, *command], env=variables, stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout or "null")

    nbytes = options.days * ROWS * COLUMNS * 4
    job("make", 4)
    print(f"a cube of {nbytes / 2**30:.2f} GiB; zarr {zarr.__version__}, xarray {xarray.__version__}")
    for ranks in (4, 2):
        shutil.rmtree(Path(scratch, "granum.zarr"), ignore_errors=True)
        seconds, most = job("with_granum", ranks)
        print(
            f"Granum, {ranks} ranks: {seconds:.1f} s, {most / 2**20:.0f} MiB a rank, {most * ranks / nbytes:.2f} shares"
        )
        if ranks == 4:
            print(f"largest difference from xarray on NumPy: {job('compare'):.1e}")
    theirs, most = job("with_dask")
    print(f"xarray on Dask: {theirs:.1f} s, {most / 2**20:.0f} MiB; {theirs / seconds:.2f} times that of 2 ranks")
