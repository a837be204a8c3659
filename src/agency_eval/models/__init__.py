"""The models that judge, with retries, a cache and a budget around them."""
