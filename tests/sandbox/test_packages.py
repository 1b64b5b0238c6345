"""`sandbox.packages`: steps can import the listed libraries, and no others."""

import io
import tarfile
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
import pytest_asyncio
from pydantic import ValidationError

import stepmine
from stepmine.sandbox import open_sandbox
from stepmine.sandbox.packages import find_packages
from stepmine.schemas.errors import SandboxUnavailable
from stepmine.schemas.job import SandboxSpec
from tests.support.sandboxes import sandbox_spec

ABACUS = """
import importlib.metadata, time
import beads, guild.rods
time.sleep(1)
print("a greeting")
version = importlib.metadata.version("Toy.Abacus")
"""
LIBRARIES = [
    (
        "toy_abacus-1.0",
        ["toy-beads[rods]", "toy-stranger; extra == 'all'", "toy-stranger; python_version < '3'"],
        {"abacus/__init__.py": ABACUS, "toy_abacus.libs/libfast.so.1": "code"},
    ),
    ("toy_beads-1.0", ["toy-rods; extra == 'rods'"], {"beads.py": "count = 10"}),
    ("toy_rods-1.0", [], {"guild/rods/__init__.py": ""}),
    ("toy_stranger-1.0", [], {"stranger.py": "", "guild/stranger/__init__.py": ""}),
    ("toy_broken-1.0", [], {"broken.py": "import stranger"}),
]


def wheel(folder, release, requires, files):
    name, version = release.split("-")
    info = f"{release}.dist-info"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    headers += ["Provides-Extra: rods", *(f"Requires-Dist: {each}" for each in requires)]
    files = files | {
        f"{info}/METADATA": "\n".join(headers),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    path = folder / f"{release}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return path


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    return tmp_path_factory.mktemp("wheels")


@pytest.fixture(scope="module")
def site(wheels, tmp_path_factory):
    """A folder on the host's path, with the libraries installed in it."""
    site = tmp_path_factory.mktemp("site")
    for library in LIBRARIES:
        with zipfile.ZipFile(wheel(wheels, *library)) as archive:
            archive.extractall(site)
    wheel(wheels, "toy_beads-2.0", [], {"beads.py": "count = 20"})  # Newer than the host's.
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        yield site


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def stocked(site):
    packages = ["toy-abacus", "pandas", "networkx"]
    spec = sandbox_spec("process", packages=packages, workers=1, timeout_seconds=0.8)
    async with open_sandbox(spec) as opened:
        yield opened


async def check_abacus(sandbox):
    """Its import takes longer than a step may, and prints."""
    steps = ["import abacus", "print(abacus.version, abacus.beads.count)"]
    assert (await sandbox.run(steps[:1])).stdout == ""
    assert (await sandbox.run(steps)).stdout == "1.0 10\n"
    for module in ("stranger", "guild.stranger", "pytest"):
        execution = await sandbox.run(["import abacus", f"import {module}"])
        assert execution.error == f"ModuleNotFoundError: No module named '{module}'"


async def test_a_library_comes_with_its_dependencies_alone(stocked):
    await check_abacus(stocked)


async def test_only_their_files_can_be_read_and_none_written(stocked, site):
    async def attempt(source):
        return await stocked.run(["import abacus, os", source])

    assert (await attempt(f"print(open('{site}/toy_abacus.libs/libfast.so.1').read())")).stdout
    for source in (
        f"open('{site}/stranger.py')",
        f"open('{site}/guild/stranger/__init__.py')",
        f"open('{site}/toy_stranger-1.0.dist-info/METADATA')",
        f"os.listdir('{site}')",
        f"os.listdir('{site}/guild')",
        f"open('{site}/beads.py', 'a')",
        f"open('{site}/abacus/new.py', 'w')",
    ):
        assert (await attempt(source)).error.startswith("PermissionError"), source


async def test_pandas_and_networkx_work_and_replays_agree(stocked):
    steps = [
        "import networkx as nx\nfrom pandas import DataFrame\nimport dateutil.parser, six",
        "edges = DataFrame(nx.gnm_random_graph(30, 40).edges)\nprint(len(edges), edges.sample(5))",
    ]
    first = await stocked.run(steps)
    assert first.stdout.startswith("40 "), first
    assert first == await stocked.run(steps)
    assert [first.variables[name] for name in ("nx", "DataFrame", "edges")] == [None] * 3


async def test_a_program_that_imports_none_stays_on_a_slim_server(stocked):
    step = "import sys\n# Take one from the six.\nprint(len({'pan' + 'das'} & set(sys.modules)))"
    assert (await stocked.run([step])).stdout == "0\n"


@pytest.mark.parametrize(
    ("name", "imports", "libraries"),
    [
        ("Toy.Abacus", ["abacus"], ["toy-abacus", "toy-beads", "toy-rods"]),
        ("beads", ["beads"], ["toy-beads"]),
        ("guild.rods", ["guild.rods"], ["toy-rods"]),
        ("numpy", [], []),
        ("itertools", [], []),
    ],
)
def test_a_name_is_pips_or_an_imports(site, name, imports, libraries):
    found = find_packages(SandboxSpec(packages=name))
    assert (found.imports, [each.name for each in found.libraries]) == (imports, libraries)


def test_order_and_repeats_do_not_matter():
    assert SandboxSpec(packages=["b", "a", "b"]) == SandboxSpec(packages=["a", "b"])


@pytest.mark.parametrize(
    "name", ["", "-e", "--pre", "a b", "a,b", "a\n", "a==1", "a[b]", "../a", "file:a", "$(a)"]
)
def test_anything_but_a_name_is_refused(name):
    with pytest.raises(ValidationError, match="is not a library's name"):
        SandboxSpec(packages=[name])


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("RECORD", "", "does not list its files"),
        ("direct_url.json", '{"dir_info": {"editable": true}}', "without --editable"),
        ("METADATA", "Name: --pre\nVersion: 1.0", "metadata is not valid"),
        ("METADATA", "Name: toy-odd\nVersion: 1.0 --pre", "metadata is not valid"),
    ],
)
def test_an_unusable_installation_is_a_clear_error(tmp_path, monkeypatch, file, text, cause):
    with zipfile.ZipFile(wheel(tmp_path, "toy_odd-1.0", [], {"odd.py": ""})) as archive:
        archive.extractall(tmp_path)
    (tmp_path / "toy_odd-1.0.dist-info" / file).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SandboxUnavailable, match=f"(?s)needs toy-odd.*{cause}"):
        find_packages(SandboxSpec(packages="toy-odd"))


def test_doctor_names_a_library_that_is_not_installed(tmp_path):
    check = stepmine.doctor(overrides=["sandbox.packages=toy-absent"], workspace=tmp_path).checks[0]
    assert (check.name, check.passed) == ("sandbox", False)
    assert "toy-absent, which is not installed" in check.detail


async def test_a_library_that_does_not_import_stops_the_start(site):
    with pytest.raises(SandboxUnavailable, match=r"(?s)broken cannot be.*'stranger'.*List any"):
        async with open_sandbox(sandbox_spec("process", packages="toy-broken")):
            pass


def base_with_pip(base_image, wheels):
    """The tests' base image, with a pip that installs from the folder of wheels alone."""
    import docker

    dockerfile = (
        f"FROM {base_image}\nCOPY pip /opt/packages/pip\nCOPY wheels /wheels\n"
        "ENV PYTHONPATH=/opt/packages PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels\n"
    ).encode()
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w") as tar:
        tar.add(Path(find_spec("pip").origin).parent, "pip")
        tar.add(wheels, "wheels")
        member = tarfile.TarInfo("Dockerfile")
        member.size = len(dockerfile)
        tar.addfile(member, io.BytesIO(dockerfile))
    context.seek(0)
    return docker.from_env().images.build(fileobj=context, custom_context=True, rm=True)[0].id


async def test_docker_builds_an_image_with_the_hosts_versions(site, wheels):
    base = base_with_pip(sandbox_spec("docker").base_image, wheels)
    spec = sandbox_spec("docker", base_image=base, packages="abacus", timeout_seconds=0.8)
    async with open_sandbox(spec) as sandbox:
        await check_abacus(sandbox)
    # Another list needs another image, and no wheel of this library is on offer.
    with pytest.raises(SandboxUnavailable, match=r"(?s)cannot be installed.*networkx==\d"):
        async with open_sandbox(sandbox_spec("docker", base_image=base, packages="networkx")):
            pass


async def test_a_docker_image_of_the_users_must_have_them():
    image = sandbox_spec("docker").base_image
    with pytest.raises(SandboxUnavailable, match=r"(?s)toy_absent cannot be.*sandbox\.image"):
        async with open_sandbox(sandbox_spec("docker", image=image, packages="toy-absent")):
            pass
