"""A real Spark cluster on this machine, with two executor processes."""

from contextlib import contextmanager
from pathlib import Path

import pyspark
import pytest

from cyp_trainer.aggregation import spark


@contextmanager
def local_cluster(folder, settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(Path(pyspark.__file__).parent))
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_WORKER_DIR", str(folder))
        # These JVMs live for a minute, which is too short for the optimising compiler to pay.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        patch.setattr(spark, "TASK_SETTINGS", spark.TASK_SETTINGS | {"spark.ui.enabled": "false"} | settings)
        with spark.open_spark("local-cluster[2,1,1024]") as engine:
            try:
                yield engine
            finally:
                for name in settings:  # The JVM outlives the session, and would give them to the next.
                    engine.session._jvm.System.clearProperty(name)
