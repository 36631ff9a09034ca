"""From a window to its steps, in passes: fuse, schedule, place, bind."""
