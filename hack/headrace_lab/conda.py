"""Programs from conda-forge, installed without conda."""

import asyncio
from pathlib import Path

from headrace_lab.errors import LabError
from headrace_lab.places import cache_root, cached, locked


def conda_environment(name: str, *specs: str) -> Path:
    """Return the prefix of an environment that holds `specs`."""

    def install(prefix: Path) -> None:
        # Suites that run side by side share the downloads.
        with locked("conda"):
            asyncio.run(_install(specs, prefix))

    return cached(name, specs, install)


async def _install(specs: tuple[str, ...], prefix: Path) -> None:
    # Imported here because it is slow to load and a warm cache never needs it.
    import rattler

    downloads = cache_root() / "conda"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise LabError(f"could not install {', '.join(specs)} from conda-forge: {error}") from error
