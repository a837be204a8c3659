"""promptfoo's configs and tables of tests, read as promptfoo reads them."""
