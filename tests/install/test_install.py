"""Installs the build, and uses ECCL from outside the tree in each way that a project might."""

import os
import re
import shutil
import sys
import unittest
from pathlib import Path

from programs import BIN, BUILD, SOURCE, InFolder, mpirun, run

HERE = Path(__file__).parent
CMAKE = os.environ["TEST_CMAKE"]
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror"]
SUM = "success 42 42\n"


def needed(binary):
    return set(re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", binary)))


def defined(binary, *flags):
    return set(re.findall(r"^\w+ \w (\S+)$", run("nm", "--defined-only", *flags, binary), re.M))


def listed_symbols():
    return set((HERE / "symbols.txt").read_text().split())


class Installed(InFolder):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        # The prefix is moved after installing, so any absolute path in it breaks a test.
        run(CMAKE, "--install", BUILD, "--prefix", cls.folder / "staged")
        cls.prefix = (cls.folder / "staged").rename(cls.folder / "prefix")
        cls.lib = cls.prefix / "lib"
        cls.consumer = shutil.copytree(HERE / "consumer", cls.folder / "consumer")

    def pkg_config(self, *flags):
        return run("pkg-config", *flags, "eccl", PKG_CONFIG_PATH=self.lib / "pkgconfig").split()

    def check_program(self, program, is_static, **settings):
        self.assertEqual("libeccl.so.0" in needed(program), not is_static)
        self.assertEqual(run(program, **settings), SUM)

    def test_files(self):
        for name in ("eccl.h", "eccl_mpi.h", "eccl_device.h"):
            self.assertTrue((self.prefix / "include" / name).is_file(), name)
        [version] = self.pkg_config("--modversion")
        self.assertEqual((self.lib / "libeccl.so").resolve().name, f"libeccl.so.{version}")
        self.assertIn(f"ECCL {version}\n", run(self.prefix / "bin/eccl-info"))

    def test_clients_find_the_installed_library(self):
        for client in ("bin/eccl-info", "bin/eccl-perf"):
            [path] = re.findall(r"libeccl\.so\.0 => (\S+)", run("ldd", self.prefix / client))
            self.assertEqual(Path(path).resolve().parent, self.lib.resolve())
        run(*mpirun(2), self.prefix / "bin/eccl-perf", "all_reduce", "-b", 8, "-e", 8, "-n", 1)

    def test_the_bridge_carries_its_own_library(self):
        self.assertNotIn("libeccl.so.0", needed(self.lib / "libeccl_mpi.so"))
        bridge = f"LD_PRELOAD={self.lib}/libeccl_mpi.so"
        output = run(
            *mpirun(2), "env", bridge, BIN / "unmodified", "odd_buffers", ECCL_DEBUG="info"
        )
        self.assertRegex(output, r"served ([1-9]\d*) of \1 ")

    def test_the_bridge_loads_into_a_running_program(self):
        run(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{self.lib}/libeccl_mpi.so')")

    def test_pkg_config(self):
        shared = self.pkg_config("--cflags", "--libs")
        static = self.pkg_config("--cflags", "--libs", "--static")
        static[static.index("-leccl")] = "-l:libeccl.a"
        program = self.folder / "sum"
        for compiler, language in (("gcc", "c"), ("g++", "c++"), ("clang", "c")):
            for flags in (shared, static):
                with self.subTest(compiler=compiler, flags=flags):
                    run(compiler, "-x", language, self.consumer / "sum.c", "-o", program, *flags)
                    self.check_program(program, flags is static, LD_LIBRARY_PATH=self.lib)

    def test_find_package(self):
        build = self.folder / "build"
        run(CMAKE, "-S", self.consumer, "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run(CMAKE, "--build", build)
        for name in ("c_eccl", "cpp_eccl", "c_eccl_static", "cpp_eccl_static"):
            self.check_program(build / name, name.endswith("static"))

    def test_fortran_through_pkg_config_and_cmake(self):
        search = {"PKG_CONFIG_PATH": self.lib / "pkgconfig"}
        flags = run("pkg-config", "--cflags", "--libs", "eccl-fortran", **search).split()
        source, build = self.consumer / "fortran", self.folder / "build-fortran"
        run("gfortran", "-Wall", "-Werror", source / "calls.f90", *flags, cwd=self.folder)
        run(CMAKE, "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run(CMAKE, "--build", build)
        for program in (self.folder / "a.out", build / "calls"):
            output = run(program, LD_LIBRARY_PATH=self.lib, ECCL_DEBUG_FILE=os.devnull)
            self.assertEqual(output, "invalid argument\n")

    def test_the_fortran_module_has_the_calls_and_constants_of_c(self):
        module = (SOURCE / "fortran/eccl.f90").read_text()
        for_c_only = {"ecclAnnounce", "ecclCommInitFromRuntime", "ecclGetInfo"}
        for_c_only |= {"ecclDeviceAdaptorFind", "ecclDeviceAdaptorRegister"}
        self.assertEqual(set(re.findall(r"name='(\w+)'", module)), listed_symbols() - for_c_only)
        constants = re.findall(r"\b((?:eccl|ECCL_)\w+) = (-?\d+|eccl\w+)\b(?!\()", module)
        checks = "".join(f'_Static_assert({a} == {b}, "{a}");\n' for a, b in constants)
        self.assertGreater(len(constants), 50)
        source = self.folder / "constants.c"
        source.write_text(f"#include <eccl.h>\n{checks}")
        run("gcc", "-fsyntax-only", *self.pkg_config("--cflags"), source)

    def test_headers_are_c99_and_cpp(self):
        mpi = [f"-isystem{folder}" for folder in run("mpicc.openmpi", "--showme:incdirs").split()]
        flags = [*STRICT, "-fsyntax-only", "-DOMPI_SKIP_MPICXX", *self.pkg_config("--cflags")]
        source = self.folder / "includes"
        for header in (self.prefix / "include").glob("*.h"):
            source.write_text(f"#include <{header.name}>\n" * 2)
            for compiler in ("gcc", "clang"):
                for language in (["-xc", "-std=c99"], ["-xc++", "-std=c++11"]):
                    run(compiler, *flags, *language, *mpi * ("mpi" in header.name), source)

    def test_exported_symbols_are_the_listed_and_the_declared_ones(self):
        advice = (
            "a new call goes into tests/install/symbols.txt, and no call may be removed from it"
        )
        self.assertEqual(defined(self.lib / "libeccl.so", "-D"), listed_symbols(), advice)
        self.assertEqual(defined(self.lib / "libeccl.a", "-g"), listed_symbols(), advice)
        headers = "".join(path.read_text() for path in (self.prefix / "include").glob("*.h"))
        declared = re.findall(r"^(?:ecclResult_t |const char \*)(eccl\w+)\(", headers, re.M)
        self.assertEqual(set(declared), listed_symbols())

    def test_the_bridge_exports_only_mpi_names(self):
        for name in defined(self.lib / "libeccl_mpi.so", "-D"):
            self.assertRegex(name, "^((MPI|mpi|ompi)_|PMPI_Init(_thread)?$)")

    def test_the_library_needs_only_the_c_library(self):
        for name in needed(self.lib / "libeccl.so"):
            self.assertRegex(name, r"^(lib(c|m|dl|rt|pthread)\.so|ld-linux)")


class Subproject(InFolder):
    def configure(self, source, build, *options):
        """Configures so that CMake and pkg-config find no header, library or package."""
        nothing = build / "nothing"
        modes = [
            f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("INCLUDE", "LIBRARY", "PACKAGE")
        ]
        command = [CMAKE, "-S", source, "-B", build, f"-DCMAKE_FIND_ROOT_PATH={nothing}"]
        output = run(*command, *modes, *options, PKG_CONFIG_LIBDIR=nothing, PKG_CONFIG_PATH=None)
        return output, (build / "CMakeCache.txt").read_text()

    def test_a_plain_configuration_is_optimised_and_says_what_it_leaves_out(self):
        output, cache = self.configure(SOURCE, self.folder)
        self.assertIn("CMAKE_BUILD_TYPE:STRING=Release\n", cache)
        for left_out in ("PMIx", "libfabric", "cuda", "opencl", "hwloc", "libeccl_mpi.so"):
            self.assertRegex(output, f"(?i)without .*{left_out}|{left_out} is left out")

    def test_with_the_other_compiler_and_no_optional_dependency(self):
        compiler = "clang" if os.environ["TEST_COMPILER_ID"] == "GNU" else "gcc"
        options = [f"-DCMAKE_C_COMPILER={compiler}", "-DECCL_WERROR=ON", "-DECCL_BUILD_TOOLS=ON"]
        # The build stays, so that the next run of the tests compiles only what has changed.
        build = BUILD / "subproject"
        _, cache = self.configure(HERE / "parent", build, *options)
        self.assertIn("CMAKE_BUILD_TYPE:STRING=\n", cache)
        run(CMAKE, "--build", build, "--parallel", os.cpu_count(), timeout=500)
        self.assertEqual(run(build / "c_eccl"), SUM)
        self.assertEqual(run(build / "c_eccl_static"), SUM)
        self.assertEqual(defined(build / "eccl/src/libeccl.so", "-D"), listed_symbols())
        self.assertIn("* shm", run(build / "eccl/tools/eccl-info/eccl-info"))


if __name__ == "__main__":
    unittest.main()
