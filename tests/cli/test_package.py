"""The Debian package."""

import re
import shutil

import pytest
from cli_support import BUILD, ROOT, output_of


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("dpkg-dev is not installed")
    folder = tmp_path_factory.mktemp("package")
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    [file] = folder.glob("kiln_*.deb")
    return file


@pytest.fixture(scope="module")
def usr(package):
    output_of("dpkg-deb", "--extract", package, package.parent / "root")
    return package.parent / "root/usr"


def test_the_package_builds_and_runs_an_engine(usr, tmp_path):
    def kiln(*arguments):
        return output_of(usr / "bin/kiln", *arguments, cwd=tmp_path, env={"KILN_CACHE_DIR": str(tmp_path)})

    assert f"{usr}/bin/../lib/libkiln.so.1" in output_of("ldd", usr / "bin/kiln")
    kiln("build", ROOT / "examples/digits/digits.onnx", "-o", "e.engine")
    assert "items/s" in kiln("bench", "e.engine", "--runs", 1)
    assert "The trial passed" in kiln("doctor")


def test_it_depends_on_exactly_what_it_links(package, usr):
    listed = set(re.findall(r"(?:^|, )([^\s,]+)", output_of("dpkg-deb", "--field", package, "Depends")))
    programs = [*usr.glob("bin/*"), *usr.glob("lib/*.so.*"), usr / "lib/kiln-nvrtc"]
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "--dynamic", *programs)))
    foreign = {name for name in needed if not (usr / "lib" / name).exists()}
    files = {
        package: set(output_of("dpkg-query", "--listfiles", package).replace("/", "\n").split())
        for package in listed
    }
    assert foreign <= set().union(*files.values())
    assert all(names & foreign for names in files.values())


def test_the_libraries_are_versioned_and_the_runtime_is_small(usr):
    for name in ("libkiln", "libkiln_runtime"):
        library = usr / f"lib/{name}.so"
        assert f"soname: [{name}.so.1]" in output_of("readelf", "--dynamic", library)
        symbols = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
        assert "kiln_version@@KILN_1" in symbols
        assert [
            name for name in symbols if not re.fullmatch(r"kiln_\w+@@KILN_1|KILN_1(@@KILN_1)?", name)
        ] == []
    assert (usr / "lib/libkiln_runtime.so").stat().st_size < 5_000_000
