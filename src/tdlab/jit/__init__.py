"""All use of Numba's machinery, so that the other folders hold only maths.

- Compiling: `compiler` is the way in. Behind it are `pipelines`, `passes`, `direct_calls`, `linking`,
  `constants` and `disk_cache`; `clock` leaves it out of time budgets.
- What compiled code is written with: `structs`, `pointers`, `array_like`, `faults`, `primitives`, `simd`,
  `fast_exp`, `bitsets` and `rng`.
- Users' code, in `bytecode` and `user_*`: `user_functions` copies it, `user_checks` compiles it so that it
  does what Python does or stops, and `user_digest` tells when it has changed.
"""
