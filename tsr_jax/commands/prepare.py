"""usage: tsr prepare --config=NAME|FILE[:PRESET] [--data=NAME|PATH] [--config.a.b=VALUE ...]

Downloads the data and the ImageNet weights of a run, and decodes its images into the cache.
`tsr train` with the same flags then needs no network. Run it on a cluster's login node, with
TSR_CACHE and HF_HOME on a file system that the compute nodes share.
"""

from collections.abc import Sequence

from absl import flags

from tsr_jax.commands import console, train


def define_flags() -> flags.FlagValues:
    return train.define_run_flags()


def run(arguments: Sequence[str]) -> int:
    values = define_flags()
    overrides = train.parse(values, arguments)

    from tsr_jax import preparing

    _, config = train.configure(values, overrides)
    console.print_record(
        preparing.prepare(config, console.progress, not values.init), values.format
    )
    return 0
