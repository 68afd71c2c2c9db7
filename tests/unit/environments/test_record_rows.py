"""Updating rows of a RECORD."""

from hypothesis import given
from hypothesis import strategies as st

from gpuenv._environment.record import parse_record, update_record
from support.wheels import sha256

hashes = st.binary(max_size=4).map(sha256)


@given(st.sampled_from(["a.py", '"with,comma.py"']), hashes, st.sampled_from(["\n", "\r\n"]))
def test_record_updates_touch_one_row(path, digest, ending):
    record = f"first,,{ending}{path},sha256=AAAA,1{ending}last,,".encode()
    updated = update_record(record, {path.strip('"'): (digest, 7)})
    assert [row.hash for row in parse_record(updated)] == ["", digest, ""]
    assert updated.endswith(f",7{ending}last,,".encode())
