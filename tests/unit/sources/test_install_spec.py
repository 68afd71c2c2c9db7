"""An InstallSpec survives both forms in which receipts hold it."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuenv._spec import InstallSpec, parse_spec, spec_from_arguments
from gpuenv._support.fields import Table
from gpuenv.errors import InputError

names = st.lists(st.from_regex("[a-z][a-z0-9-]{0,8}", fullmatch=True), max_size=3).map(tuple)
paths = st.text("ab =-'\"é", min_size=1, max_size=8).map(lambda name: Path("/", name))
common = {
    "archs": st.sampled_from([(), ("gfx942", "gfx90a")]),
    "exact": st.sampled_from([None, False]),
    "require_hashes": st.booleans(),
    "catalogs": st.lists(paths, max_size=2).map(tuple),
    "skip_patches": names,
}
own = {
    "target": st.sampled_from(["auto", "rocm7"]),
    "extras": names,
    "groups": names,
    "no_dev": st.booleans(),
    "auto_extra": st.booleans(),
    **common,
}
specs = st.one_of(
    st.builds(
        InstallSpec,
        target=st.just("rocm7"),
        cupy=st.sampled_from([None, "14.1.1"]),
        math_libs=st.booleans(),
        **common,
    ),
    st.builds(InstallSpec, project=paths, **own),
    st.builds(InstallSpec, lock=paths, **own),
    st.builds(InstallSpec, bundle=paths, **common),
)


@given(specs)
def test_as_data_and_as_arguments(spec):
    file = Path("receipt.json")
    assert parse_spec(Table(json.loads(json.dumps(asdict(spec), default=str)), file)) == spec
    assert spec_from_arguments(Table({"arguments": spec.to_arguments()}, file)) == spec


def test_what_holds_for_one_run_is_not_stored():
    stored = InstallSpec(project=Path("here"), exact=True, locked=True).for_receipt()
    assert stored.to_arguments() == [f"--project={Path.cwd() / 'here'}"]


@pytest.mark.parametrize("data", [{"lock": "relative.txt"}, {"catalogs": ["/a\0"]}, {"math_libs": "yes"}])
def test_a_damaged_spec_names_its_key(data):
    with pytest.raises(InputError, match=next(iter(data))):
        parse_spec(Table(data, Path("receipt.json")))
