"""Running inputs on a Dask cluster. Needs the `cluster` extra."""
