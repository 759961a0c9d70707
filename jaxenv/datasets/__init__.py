"""Episodes as Minari datasets. Minari and h5py are imported only when one is written."""
