"""The C tests, on each platform."""

import pytest
from emulation import EMULATORS, NATIVE, RELEASE, WINDOWS, succeed
from support import ROOT


def programs(platform):
    sources = [*ROOT.glob("tests/unit/test_*.c"), *ROOT.glob(f"tests/unit/{platform.partition('-')[0]}/test_*.c")]
    return [(platform, path.stem) for path in sorted(sources) if path.stem != "test_faults"]  # which needs ld's --wrap


@pytest.mark.parametrize(("platform", "name"), [pair for platform in EMULATORS for pair in programs(platform)])
def test_passes(platform, name):
    program = RELEASE / platform / "tests/unit" / (f"{name}.exe" if platform == WINDOWS else name)
    assert "[       OK ]" in succeed(platform, program)


def test_the_library_takes_no_function_that_rounds_from_the_system():
    library = RELEASE / NATIVE / "libpt2bridge.so"
    libm = succeed(NATIVE, "cc", "-print-file-name=libm.so.6").strip()
    needed, offered = (
        {name.partition("@")[0] for name in succeed(NATIVE, "nm", "-D", "--just-symbols", only, path).split()}
        for only, path in (("--undefined-only", library), ("--defined-only", libm))
    )
    exact = {"ceil", "floor", "fmod", "ilogb", "ilogbf", "ldexp", "llround", "lround", "nearbyint", "nextafter"}
    assert {"fmod"} <= needed & offered <= exact | {"nextafterf", "round", "scalbn", "sqrt", "trunc"}
