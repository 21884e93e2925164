"""scripts/tune's set-up, in a copy of the scripts with a cache folder of its own and stand-in programs."""

import hashlib
import shutil
import subprocess

import pytest

# Notes its arguments, and puts a CMake in the environment. That in turn builds a `tune` which prints its arguments.
INSTALLER = r"""#!/bin/bash
echo "${0##*/} $*" >> "$HOME/calls"
echo "installer noise"
while [[ $1 != --prefix ]]; do shift; done
mkdir -p "$2/bin"
[[ ! -e $HOME/offline ]] || exit 1
cat > "$2/bin/cmake" <<'END'
#!/bin/bash
[[ $1 == --preset ]] || { echo "ninja: no work to do."; exit; }
mkdir -p build/bin
touch build/build.ninja
printf '%s\n' "CXX=$CONDA_PREFIX/bin/g++" "CMAKE_HOME_DIRECTORY:INTERNAL=$PWD" > build/CMakeCache.txt
printf '%s\n' '#!/bin/bash' 'printf "%s|" "$PWD" "$@"' > build/bin/tune
chmod +x build/bin/tune
END
chmod +x "$2/bin/cmake"
"""
SYSTEM_PROGRAMS = "bash cat chmod cp curl dirname flock grep head mkdir mv nproc readlink rm sed sha256sum touch uname"


class Machine:
    def __init__(self, home, root):
        self.home = home
        self.checkout = home / "a checkout"
        shutil.copytree(root / "scripts", self.checkout / "scripts")
        (self.checkout / "environment.yml").write_text("dependencies: [cmake]\n")
        (home / "bin").mkdir()
        for name in SYSTEM_PROGRAMS.split():
            (home / "bin" / name).symlink_to(shutil.which(name))

    def install(self, name):
        (self.home / "bin" / name).write_text(INSTALLER)
        (self.home / "bin" / name).chmod(0o755)

    def publish(self, checksummed):
        (self.home / "release").write_text(INSTALLER)
        (self.home / "release.sha256").write_text(hashlib.sha256(checksummed.encode()).hexdigest() + "\n")

    def tune(self, *arguments):
        environment = {
            "HOME": self.home,
            "PATH": self.home / "bin",
            "XDG_CACHE_HOME": self.home / "cache",
            "TILEWRIGHT_MICROMAMBA_URL": (self.home / "release").as_uri(),
        }
        command = [self.checkout / "scripts/tune", *arguments]
        return subprocess.run(command, cwd=self.home, env=environment, capture_output=True, text=True)

    def calls(self):
        return [line.split(" --")[0] for line in (self.home / "calls").read_text().splitlines()]


@pytest.fixture
def machine(tmp_path, root):
    return Machine(tmp_path, root)


@pytest.mark.parametrize(
    ("installer", "create", "update"),
    [("micromamba", "create", "install"), ("mamba", "env create", "env update"), ("conda", "env create", "env update")],
)
def test_the_environment_is_made_once_and_again_when_its_file_changes(machine, installer, create, update):
    machine.install(installer)
    assert machine.tune("a b", "--json").stdout == f"{machine.home}|a b|--json|"
    assert machine.tune().stderr == ""
    (machine.checkout / "environment.yml").write_text("dependencies: [cmake, ninja]\n")
    machine.tune()
    machine.tune()
    assert machine.calls() == [f"{installer} {create}", f"{installer} {update}"]


def test_a_half_made_environment_is_made_again(machine):
    machine.install("micromamba")
    (machine.home / "offline").touch()
    failed = machine.tune()
    assert failed.returncode == 2 and "could not create the environment" in failed.stderr
    (machine.home / "offline").unlink()
    assert machine.tune().returncode == 0
    assert machine.calls() == ["micromamba create"] * 2


def test_micromamba_is_downloaded_if_there_is_no_installer(machine):
    assert "TILEWRIGHT_MICROMAMBA_URL" in machine.tune().stderr
    machine.publish(checksummed=INSTALLER)
    assert machine.tune().returncode == 0
    assert machine.calls() == ["micromamba create"]


def test_a_download_with_the_wrong_checksum_is_never_run(machine):
    machine.publish(checksummed="something else")
    failed = machine.tune()
    assert failed.returncode == 2 and "does not match its published checksum" in failed.stderr
    assert not (machine.home / "calls").exists()
    assert not list((machine.home / "cache").rglob("micromamba*"))
