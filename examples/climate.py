"""A monthly climatology, anomalies, their 31-day running mean and a smoothed map, through xarray.

    mpirun -n 4 python examples/climate.py                  makes a small cube first
    mpirun -n 4 python examples/climate.py t2m.nc --variable t2m

The cube, a NetCDF file or a Zarr store, has daily values over the dimensions time, lat and lon.
"""

import argparse

import numpy
import xarray

import granum as np


def invent(path, days, rows, columns):
    """Seasons, a warming that is strongest in the far north, and noise; with a gap, as measurements have."""
    time = xarray.date_range("2001-01-01", periods=days)
    lat, lon = numpy.linspace(-89, 89, rows, dtype="f4"), numpy.linspace(0, 360, columns, endpoint=False, dtype="f4")
    years = np.arange(days, dtype="f4")[:, None, None] / 365.25
    y, x = np.radians(lat)[:, None], np.radians(lon)
    values = 255 + 45 * np.cos(y) - 12 * np.sin(y) * np.cos(2 * np.pi * years)
    values = values + years * (1 + np.sin(y)) ** 2 * (1.5 + np.cos(y) * np.sin(3 * x)) / 8
    values += 4 * np.random.default_rng(0).random(values.shape, "f4")
    values[days // 2, : rows // 8] = np.nan
    cube = xarray.DataArray(values, {"time": time, "lat": lat, "lon": lon}, name="temperature", attrs={"units": "K"})
    np.save_zarr(path, cube, chunks={"time": 32, "lat": -(-rows // 4), "lon": columns})


def read(path, variable):
    dataset = np.open_dataset(path, split="lat")  # with time left whole, months and windows need no messages
    if variable not in dataset or set(dataset[variable].dims) != {"time", "lat", "lon"}:
        raise ValueError(f"{path} has no {variable!r} over time, lat and lon among {list(dataset)}")
    return dataset[variable]


def analyse(cube):
    """Plain xarray: it runs as well on NumPy's arrays or on Dask's."""
    climatology = cube.groupby("time.month").mean()
    anomaly = (cube.groupby("time.month") - climatology).drop_vars("month")
    del cube  # its memory serves the running mean
    running = anomaly.rolling(time=31, center=True, min_periods=16).mean()
    last_year = anomaly.isel(time=slice(-365, None)).mean("time")
    smoothed = last_year.rolling(lat=5, lon=5, center=True, min_periods=1).mean()
    return xarray.Dataset({"climatology": climatology, "anomaly": anomaly, "running": running, "smoothed": smoothed})


def draw(results, path):
    north = results["running"].isel(lat=-1).mean("lon")
    # Every rank takes part in the gathers; then one draws.
    field, series = (part.copy(data=part.data.to_numpy()) for part in (results["smoothed"], north))
    if np.comm.rank == 0:
        from matplotlib.figure import Figure

        figure = Figure((8, 7), layout="constrained")
        above, below = figure.subplots(2, height_ratios=(2, 1))
        field.plot.imshow(ax=above, cbar_kwargs={"label": "anomaly of the last year"})
        series.plot(ax=below)
        below.set(ylabel="anomaly, 31-day mean")
        figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cube", nargs="?")
    parser.add_argument("--variable", default="temperature")
    parser.add_argument("--output", default="climate", help="the stem of the .zarr store and of the .png picture")
    options = parser.parse_args()
    try:
        if options.cube is None:
            invent(f"{options.output}-input.zarr", 1096, 48, 96)
        results = analyse(read(options.cube or f"{options.output}-input.zarr", options.variable))
        np.save_zarr(f"{options.output}.zarr", results)
    except (OSError, EOFError, ValueError) as error:
        raise SystemExit(f"climate.py: {error}" if np.comm.rank == 0 else 1) from None
    draw(results, f"{options.output}.png")
    warmest = results["smoothed"].mean("lon").idxmax("lat")
    np.print(f"wrote {options.output}.zarr and .png; the last year was most unusual at latitude {float(warmest):.1f}")


if __name__ == "__main__":
    main()
