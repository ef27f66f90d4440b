"""Compares what --reproducible gives on several targets."""

import re

# `host` is AVX-512 where the processor has it.
BUILDS = (
    "--target x86-avx2",
    "--target host --threads 2",
    "--target arm-neon --threads 2",
    "--target arm-neon-f16",
    "--target cpp --threads 2",
)


def digest_in(report):
    return re.search(r"Digest of the outputs: (\w{16})", report)[1]


def common_digest(work, model, inputs, *flags, builds=BUILDS):
    """Each build is also checked against the reference."""
    digests = {
        build: digest_in(work.verify(model, inputs, "--reproducible", *flags, *build.split()))
        for build in builds
    }
    assert len(set(digests.values())) == 1, f"with {flags}, the digests differ: {digests}"
    return digests[builds[0]]
