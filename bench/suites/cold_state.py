"""Recovery and checkpoints when nearly all state is on disk, with the checkpoints on the OSS emulator."""

import os
import time
from unittest.mock import patch

from cases import settings
from harness import servers
from harness.cluster import peak_mib, wait_until
from harness.options import Options
from harness.report import Table, percentile

from suites.checkpoints import next_checkpoints
from suites.recovery import JOB, Trial

KEY_BYTES = 250
BUDGET = "512mb"


def script(rows: int, keys: int, folder: str, oss: str) -> str:
    """The first `keys` rows each bring a new key. Every later row changes an old one, in no order."""
    store: dict[str, object] = {
        "execution.checkpointing.dir": "oss://bench/checkpoints",
        "fs.oss.endpoint": f"http://{oss}",
        "fs.oss.region": "cn-hangzhou",
        "fs.oss.accessKeyId": "id",
        "fs.oss.accessKeySecret": "secret",
    }
    key = f"LPAD(CAST(MOD(n * 7919, {keys}) AS STRING), {KEY_BYTES}, 'k')"
    return settings(store) + JOB.format(parallelism=2, rows=rows, key=key, folder=folder)


def run(options: Options) -> None:
    """Fills 10 GB of state under a small budget, and times checkpoints, a rescale and a kill."""
    keys = options.size or 36_000_000
    table = Table(f"{keys:,} groups with keys of {KEY_BYTES} bytes, and {BUDGET} for each worker", "Event", "Result")
    with (
        patch.dict(os.environ, FRESHET_STATE_MEMORY=BUDGET),
        servers.oss(options.binary, "bench") as oss,
        Trial(options.binary, 1, 2, table) as cluster,
    ):
        began = time.monotonic()
        cluster.rows = keys + keys // 20
        cluster.submit(script(cluster.rows, keys, str(cluster.folder), oss), {"rate": str(10**9)})
        wait_until(lambda: cluster.status()["rows_read"] >= keys, seconds=1200)
        cold_bytes = sum(node["cold_state_bytes"] for node in cluster.status()["nodes"])
        table.row("Filling", f"{time.monotonic() - began:.0f} s, to {cold_bytes / 1e9:.1f} GB on disk")
        cluster.set_rate(2000)
        time.sleep(30)
        millis = next_checkpoints(cluster, 100)
        table.row("A checkpoint, 99th percentile", f"{percentile(millis, 0.99):.0f} ms")
        with cluster.pause("the job is rescaled from 2 to 5"):
            cluster.ask("rescale", "job", "5")
        table.row("A worker's peak memory", f"{max(map(peak_mib, cluster.workers))} MiB")
        with cluster.pause("a worker is killed"):
            cluster.workers[0].kill()
        cluster.finish()
