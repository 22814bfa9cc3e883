"""Making other libraries' random transforms draw from the generator of a `random_map`.

`seeded.py` has the public `Seeded`, and `torch_draws.py` redirects torch's random numbers for it.
"""
