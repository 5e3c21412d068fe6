"""The checks that keep a bad package from being written, and its third-party notices."""

import os
import re
import sys
import tarfile
from pathlib import Path

from support import REPOSITORY, InFolder, given


class Checks(InFolder):
    def check(self, *call: object, status: int = 0) -> str:
        script = 'set -euo pipefail; cd "$0"; . cross/toolchain.sh; . cross/archive.sh; '
        script += '. cross/library.sh; "$@"'
        return self.execute("bash", "-c", script, REPOSITORY, *call, status=status).stderr

    def program(self, source: str, *flags: str) -> os.PathLike:
        self.write("main.c", source.encode())
        self.execute("cc", "main.c", "-o", "program", *flags)
        return self.folder / "program"

    def test_a_newer_glibc_is_refused(self) -> None:
        program = self.program("int gettid(void); int main() { return gettid(); }")
        self.assertIn("needs glibc 2.3", self.check("check_glibc", program, "2.27", status=2))
        self.check("check_glibc", program, "2.100")

    def test_libgcc_s_is_refused_and_rldb_does_without_it(self) -> None:
        program = self.program("int main() {}", "-Wl,--no-as-needed", "-lgcc_s")
        self.assertIn("libgcc_s", self.check("check_needs_only_libc", program, status=2))
        self.check("check_needs_only_libc", given("RLDB_TEST_AARCH64"))

    def test_only_a_static_program_passes_as_one(self) -> None:
        self.check("check_static", self.program("int main() {}"), status=2)
        self.check("check_static", self.program("int main() {}", "-static"))

    def test_one_byte_over_the_limit_is_refused(self) -> None:
        self.check("check_size", self.write("rldb", bytes(8_000_000)))
        self.check("check_size", self.write("rldb", bytes(8_000_001)), status=2)

    def test_a_library_needs_its_soname_and_exactly_the_functions_of_its_header(self) -> None:
        header = (REPOSITORY / "runtime/sdk/include/rldb.h").read_text()
        names = sorted(set(re.findall(r"(rldb_\w+)\(", header)))

        def library(names: list[str], soname: str = "librldb.so.1") -> os.PathLike:
            source = "".join(f"void {name}(void) {{}}" for name in names)
            return self.program(source, "-shared", f"-Wl,-soname,{soname}")

        self.check("check_library", library(names))
        self.assertIn("SONAME", self.check("check_library", library(names, "other"), status=2))
        self.assertIn(names[0], self.check("check_library", library(names[1:]), status=2))
        self.assertIn("stray", self.check("check_library", library([*names, "stray"]), status=2))

    def test_a_path_of_the_build_machine_is_refused(self) -> None:
        self.write("tree/bin/rldb", b"\0panicked at/home/ada/.cargo/registry/src/lib.rs\0")
        self.check("check_anonymous", self.folder / "tree", "/home/ada", status=2)
        self.check("check_anonymous", self.folder / "tree", "/home/bob", "/src", "")
        self.write("tree/lib/rldb/libmujoco.so.4.2.0", b"/root/mujoco/engine.c")
        self.check("check_anonymous", self.folder / "tree", "/root")

    def test_a_tarball_has_its_checksum_and_names_no_user(self) -> None:
        packages = given("RLDB_TEST_PACKAGES")
        listed = self.execute("sh", "-c", 'cd "$0" && sha256sum --check SHA256SUMS', packages)
        self.assertIn(".tar.gz: OK", listed.stdout)
        for tarball in packages.glob("*.tar.gz"):
            self.assertIn(f"{tarball.name}: OK", listed.stdout)
            with tarfile.open(tarball) as archive:
                owners = {(file.uid, file.gid, file.uname, file.gname) for file in archive}
            self.assertEqual(owners, {(0, 0, "", "")})


class Notices(InFolder):
    def notices(self, *flags: str) -> str:
        script = REPOSITORY / "cross/notices.py"
        return self.execute(sys.executable, script, "--arch", "aarch64", *flags).stdout

    def test_only_the_linked_crates_are_named_each_with_its_own_licence(self) -> None:
        text = self.notices("--package", "rldb")
        self.assertRegex(text, r"\nargh [\d.]+: BSD-3-Clause\n")
        self.assertRegex(text, r"\n== argh [^\n]*\n\nCopyright 2019 The Fuchsia Authors")
        self.assertIn("\nnvml-wrapper ", text)
        for absent in ("tiny-skia", "tract", "serde_derive", "rldb-jobs", "glibc"):
            self.assertNotIn(f"\n{absent}", text)
        self.assertEqual(text, self.notices("--package", "rldb"))
        more = self.notices("--package", "rldb", "--package", "rldb-report")
        self.assertIn("\ntiny-skia ", more)
        self.assertIn("SIL Open Font License", more)
        for folder in (REPOSITORY, Path.home()):
            self.assertNotIn(f"{folder}/", more)

    def test_the_static_core_names_its_glibc_and_carries_the_lgpl(self) -> None:
        static = ("--static-with", "aarch64-linux-gnu-gcc")
        text = self.notices(*static, "--package", "rldb", "--no-default-features")
        self.assertRegex(text, r"\(glibc\) 2\.\d+")
        self.assertIn("GNU LESSER GENERAL PUBLIC LICENSE", text)
        self.assertNotIn("nvml-wrapper", text)
