# Databricks notebook source
# MAGIC %md
# MAGIC # stoker on Databricks
# MAGIC
# MAGIC This notebook installs stoker, scores a table of posts, and finds the job's bottleneck.
# MAGIC **It has not been run on Databricks.** Its Python cells are tested on Apache Spark, with one
# MAGIC executor that holds two simulated GPUs.
# MAGIC
# MAGIC Use Databricks Runtime 15.4 ML or later, in dedicated access mode. Build the wheels with
# MAGIC `make wheels`, and copy them to a volume. The next cell names the wheel for 16.4 and later;
# MAGIC on 15.4, use the one that has `cp311` in its name. Neither wheel changes any other package.

# COMMAND ----------

# MAGIC %pip install /Volumes/main/default/wheels/stoker-0.1.0-cp312-abi3-manylinux_2_34_x86_64.whl

# COMMAND ----------

from databricks.sdk.runtime import dbutils, display, spark

import stoker

dbutils.widgets.text("model", "sentence-transformers/all-MiniLM-L6-v2")
dbutils.widgets.text("posts", "/Volumes/main/default/data/posts/", "Parquet with id and text")
dbutils.widgets.text("table", "main.default.post_vectors", "Table to write")
dbutils.widgets.text("folder", "/Volumes/main/default/data/vectors/", "Folder to write")
dbutils.widgets.text("event_log", "/databricks/driver/eventlogs/", "This cluster's event log")
dbutils.widgets.dropdown("device", "cuda", ["cuda", "cpu"])

model, files, table, folder, event_log, device = map(
    dbutils.widgets.get, ["model", "posts", "table", "folder", "event_log", "device"]
)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Check the cluster
# MAGIC
# MAGIC `plan` recommends Spark settings for this cluster and input, and shows the current values
# MAGIC next to them. It marks the settings that affect other jobs. It does not change anything.

# COMMAND ----------

print(stoker.spark.plan(spark, model=model, input=files, column="text"))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Score a table
# MAGIC
# MAGIC With the device `cuda`, a missing GPU is an error. A row that cannot be scored stays in the
# MAGIC table, with the reason in `inference_error`. The output table must not exist yet.

# COMMAND ----------

posts = spark.read.parquet(files)
vectors = stoker.spark.predict(posts, model, column="text", device=device)
vectors.write.saveAsTable(table)
display(spark.table(table).limit(10))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Find the bottleneck
# MAGIC
# MAGIC The statistics show how busy each GPU was. `doctor` reads the event log of every job that
# MAGIC this cluster has run. It reports how long the GPUs sat idle without a task, and which
# MAGIC settings would fix that.

# COMMAND ----------

stats = stoker.spark.stats(vectors)
print(f"{stats['rows']:,} rows, of which {stats['failed_rows']:,} failed")
print(f"The limiting stage was {stats['limiting_stage']}.")
for gpu in stats["gpus"]:
    print(f"{gpu['device']} on {gpu['host']} was busy for {gpu['busy_share']:.0%} of the time.")

diagnosis = stoker.doctor(spark_event_log=event_log)
print(diagnosis)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Call the model from SQL

# COMMAND ----------

spark.udf.register("embed", stoker.spark.udf(spark, model, device=device))
display(spark.sql("select id, embed(text).embedding from {few}", few=posts.limit(5)))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Score from file to file
# MAGIC
# MAGIC This is the fastest route, since no row enters the JVM. If the cluster is lost, run the cell
# MAGIC again to resume the job.

# COMMAND ----------

done = stoker.spark.run(spark, model, files, folder, column="text", device=device)
print(f"Wrote {done['rows']:,} rows in {done['total_seconds']:.0f} s.")
print(f"Skipped {done['resumed_rows']:,} rows that an earlier run wrote.")
