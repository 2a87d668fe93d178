import time

from oloproof_pipeline.store import cache, disk
from oloproof_pipeline.store.cache import Cache


def test_a_long_run_keeps_few_files_and_every_entry(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FLUSH_EVERY_S", 0.001)
    monkeypatch.setattr(cache, "COMPACT_WHILE_OPEN_ABOVE_SEGMENTS", 4)
    with Cache(tmp_path) as work:
        for number in range(30):
            work.put(f"key{number % 20}", number)
            while work.unsaved:
                time.sleep(0.001)
            assert work.get(f"key{number % 20}").value == number
            assert len(disk.parquet_files(tmp_path)) <= 6
    assert sorted(entry.value for _, entry in Cache(tmp_path).items()) == list(range(10, 30))
