"""Episodes on disk: the ALOHA HDF5 layout, its JPEG frames, and videos of them."""
