"""The t-SVDs of Dask arrays, in a few passes over blocks of the faces' longer side."""
