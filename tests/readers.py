"""A series as other programs read it."""

from typing import NamedTuple
from xml.etree import ElementTree


def frames_in(path):
    """Each variable as a NumPy array. An XDMF file must be whole, and name no frame that the HDF5 file lacks."""
    if path.suffix != ".h5":
        import xarray

        options = {"auto_complex": True} if path.suffix == ".nc" else {"engine": "zarr"}
        with xarray.open_dataset(path, **options) as dataset:
            return {name: variable.values for name, variable in dataset.variables.items()}
    import h5py

    with h5py.File(path, locking=False) as root:
        found = {name: dataset[...] for name, dataset in root.items()}
    listed = [float(time.get("Value")) for time in ElementTree.parse(path.with_suffix(".xdmf")).iter("Time")]
    assert listed == found["time"][: len(listed)].tolist()
    return found | {"time": found["time"][: len(listed)]}


class Seen(NamedTuple):
    times: tuple
    grid: object
    arrays: dict


def as_vtk_sees(path, frame):
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

    reader = vtkXdmfReader()
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    times = reader.GetOutputInformation(0).Get(reader.GetExecutive().TIME_STEPS())
    reader.UpdateTimeStep(times[frame])
    grid = reader.GetOutputDataObject(0)
    places = grid.GetPointData(), grid.GetCellData(), grid.GetFieldData()
    arrays = {p.GetArrayName(k): vtk_to_numpy(p.GetArray(k)) for p in places for k in range(p.GetNumberOfArrays())}
    return Seen(times, grid, arrays)
