"""What Dagster alone takes for a run of the photo project's shape: python floor_dagster.py HOME

As many assets and checks as that run has do nothing, in one step, on a persistent instance.
"""

import gc
import os
import sys
import uuid

ASSETS, CHECKS = 10, 2
NO_OUTPUT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def main(home: str) -> None:
    gc.disable()
    import dagster as dg

    runs, partition = dg.DynamicPartitionsDefinition(name="runs"), uuid.uuid4().hex
    names = [f"asset_{number}" for number in range(ASSETS)]
    specs = [dg.AssetSpec(name, deps=names[:number][-1:], partitions_def=runs) for number, name in enumerate(names)]
    checks = [dg.AssetCheckSpec(f"rule_{number}", asset=names[-1]) for number in range(CHECKS)]

    @dg.multi_asset(specs=specs, check_specs=checks)
    def nothing():
        yield from (dg.MaterializeResult(asset_key=name) for name in names)
        yield from (dg.AssetCheckResult(check_name=check.name, asset_key=names[-1], passed=True) for check in checks)

    no_capture = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
    os.makedirs(home, exist_ok=True)
    with dg.DagsterInstance.local_temp(home, {"compute_logs": no_capture, "telemetry": {"enabled": False}}) as instance:
        instance.add_dynamic_partitions("runs", [partition])
        dg.materialize([nothing], instance=instance, partition_key=partition, run_config=NO_OUTPUT)


if __name__ == "__main__":
    main(sys.argv[1])
    # As the oloproof command does, to skip the teardown of the modules.
    os._exit(0)
