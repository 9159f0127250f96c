"""What the tests of Spark and of Ray share."""

import json
import shutil
import string
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from api_support import assert_same_vectors, stoker
from docs_examples import CHECKOUT, CODE, script_of

EXACT = {"device": "cpu", "precision": "fp32"}


def posts(rows, first=0):
    """Every text differs, and one in fifty is null."""
    ids = list(range(first, first + rows))
    texts = [None if n % 50 == 7 else f"post {n} " + "tide " * (n % 5) for n in ids]
    return pa.table({"id": ids, "text": pa.array(texts, pa.string())})


def write_files(folder, sizes, **options):
    """Parquet files with these numbers of rows. Gives all their rows."""
    folder.mkdir()
    for index, rows in enumerate(sizes):
        table = posts(rows, sum(sizes[:index]))
        pq.write_table(table, folder / f"{index:03}.parquet", **options)
    return posts(sum(sizes))


def assert_embedded(results, table, loaded_model):
    """`results`, a table or a list of dicts in any order, has each row of `table` exactly once."""
    rows = results.to_pylist() if isinstance(results, pa.Table) else results
    rows = sorted(rows, key=lambda row: row["id"])
    assert [row["id"] for row in rows] == table["id"].to_pylist()
    assert all(row["inference_error"] is None for row in rows)
    vectors = pa.array([row["embedding"] for row in rows], pa.list_(pa.float32()))
    expected = stoker.to_numpy(loaded_model.predict(table))
    assert_same_vectors(stoker.to_numpy(pa.table({"embedding": vectors})), expected)


def dicts(frame):
    """The rows of a Spark DataFrame."""
    return [row.asDict(recursive=True) for row in frame.collect()]


def assert_close(actual, expected):
    """Compares nested lists and dicts, with a tolerance on their floats."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_close(list(actual.values()), list(expected.values()))
    elif isinstance(expected, list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair)
    elif isinstance(expected, float):
        assert abs(actual - expected) <= 1e-4
    else:
        assert actual == expected


def linear_model(**options):
    """A user's own model, whose result types are ones that Spark does not take as they are."""
    weights = np.array([[1, 0], [0, 2], [3, 3]], np.float32)

    def factory(device):
        return lambda x: {
            "y": (x @ weights).astype(np.float16),
            "top": x.argmax(1).astype(np.uint8),
        }

    return stoker.wrap(factory, columns=["x"], device="cpu", **options)


def counting_model(log, **options):
    """Doubles `id` as `twice`, and adds a byte to the file `log` for each row that it is given."""
    log.touch()

    def double(id):
        with log.open("ab") as file:
            file.write(bytes(len(id)))
        return 2 * id

    return stoker.wrap(
        lambda: double, column="id", returns=["twice:int64"], device="cpu", **options
    )


def untyped_model(column):
    """Adds 1 to a column, as `next`. Only a sample of rows tells that result's type."""
    return stoker.wrap(lambda: lambda x: {"next": x + 1}, column=column, device="cpu")


def write_json_lines(path, table):
    path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))


def run_examples(page, folder, tiny_model, **names):
    """Runs a page's code with the tiny model on the CPU, and `folder` in the place of /data."""
    write_files(folder / "posts", [20])
    script = script_of((CHECKOUT / page).read_text()).replace('"/data/', f'"{folder}/')
    script = script.replace('"sentence-transformers/all-MiniLM-L6-v2"', "tiny")
    exec(compile(script, page, "exec"), {"tiny": stoker.load(tiny_model, **EXACT), **names})
    assert pq.read_table(folder / "vectors").num_rows == 20


def run_guide(scheduler, folder, tiny_model, **names):
    """Runs the guide's lines for "spark" or "ray", with a tiny embedder and a tiny classifier."""
    other = "ray" if scheduler == "spark" else "spark"
    blocks = CODE.finditer((CHECKOUT / "docs/guide.md").read_text())
    code = "".join(block["code"] for block in blocks if block["excuse"])
    script = "\n".join(line for line in code.splitlines() if other not in line)
    models = {"minilm": tiny_model, "mood": task_case("zero-shot", folder, tiny_model)[0]}
    table = write_files(folder / "posts", [20, 10])
    # Otherwise the workers would take the cluster's simulated GPUs, and compute in fp16.
    script = script.replace('column="text"', f'column="text", **{EXACT}')
    exec(script.replace('"/data/', f'"{folder}/'), {"stoker": stoker, "models": models, **names})
    expected = stoker.load(models, **EXACT).predict(table)
    for output in ("scored", "parts"):
        results = pq.read_table(folder / output).sort_by("id")
        assert results.column_names == expected.column_names
        assert results["mood_prediction"].to_pylist() == expected["mood_prediction"].to_pylist()
        assert_same_vectors(*(stoker.to_numpy(t, "minilm_embedding") for t in (results, expected)))


TASKS = ["ner", "zero-shot", "rerank", "template", "images", "image paths"]


def image_case(folder):
    """A struct as Hugging Face stores an image, for a model that gives its mean colour."""
    from image_support import noise, saved, write_processor

    processor = folder / "processor"
    processor.mkdir()
    write_processor(processor, size={"height": 8, "width": 8})
    model = stoker.wrap(
        lambda: lambda pixel_values: {"colour": pixel_values.mean(axis=(2, 3))},
        image_processor=processor,
        device="cpu",
    )
    images = [{"bytes": saved(noise(20, 12, seed=n)), "path": f"{n}.png"} for n in range(4)]
    return model, pa.table({"id": range(5), "image": [*images, None]}), {}


def image_paths_case(folder):
    """Files, for a ViT that stoker runs itself."""
    from image_support import noise, write_processor
    from safetensors.numpy import save_file

    model = write_processor(folder / "model", size=8, do_rescale=True)
    config = {"model_type": "vit", "architectures": ["ViTModel"], "num_hidden_layers": 1}
    config |= {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    (model / "config.json").write_text(json.dumps(config | {"image_size": 8, "patch_size": 4}))
    layer, patches = "encoder.layer.0", "embeddings.patch_embeddings.projection"
    linear = [f"attention.attention.{name}" for name in ("query", "key", "value")]
    linear += ["attention.output.dense", "intermediate.dense", "output.dense"]
    shapes = {f"{layer}.{name}.weight": (32, 32) for name in linear}
    norms = ["layernorm", f"{layer}.layernorm_before", f"{layer}.layernorm_after"]
    shapes |= {f"{name}.weight": (32,) for name in norms} | {f"{patches}.weight": (32, 3, 4, 4)}
    shapes |= {name.replace("weight", "bias"): (32,) for name in shapes}
    shapes |= {"embeddings.cls_token": (1, 1, 32), "embeddings.position_embeddings": (1, 5, 32)}
    random = np.random.default_rng(2)
    weights = {name: random.normal(0, 0.5, s).astype(np.float32) for name, s in shapes.items()}
    save_file(weights, model / "model.safetensors")

    (folder / "photos").mkdir()
    paths = [str(folder / f"photos/{n}.jpg") for n in range(4)]
    for seed, path in enumerate(paths):
        noise(20, 12, seed=seed).save(path)
    return model, pa.table({"id": range(5), "path": [*paths, None]}), EXACT


def template_case(folder):
    """A random language model with a token for each character, and a template of typed columns."""
    from safetensors.numpy import save_file

    model = folder / "language_model"
    model.mkdir()
    vocabulary = {character: index for index, character in enumerate(string.printable)}
    tokenizer = {"model": {"type": "BPE", "vocab": vocabulary, "merges": []}}
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 100}
    config |= {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config |= {"num_hidden_layers": 1, "max_position_embeddings": 128, "tie_word_embeddings": True}
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    (model / "config.json").write_text(json.dumps(config))
    shapes = {"embed_tokens": (100, 32), "norm": 32}
    shapes |= {f"layers.0.{name}_layernorm": 32 for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (32, 32) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (32, 32) for name in ("gate", "up", "down")}
    random = np.random.default_rng(1)
    weights = {
        f"model.{name}.weight": random.normal(shape == 32, 0.2, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    save_file(weights, model / "model.safetensors")
    rows = [
        {"id": n, "day": date(2031, 5, n + 1), "paid": n > 1, "shop": {"name": f"no. {n}"}}
        | {"stars": None if n == 2 else 5 - n}
        for n in range(4)
    ]
    options = {"labels": ["a", "b"], "template": "{stars} on {day} at {shop.name}, {paid}:"}
    return model, pa.Table.from_pylist(rows), options | EXACT


def task_case(task, folder, tiny_model):
    """A model for the task, a table with an `id`, and the keywords."""
    from safetensors.numpy import load_file, save_file

    if task == "template":
        return template_case(folder)
    if task == "images":
        return image_case(folder)
    if task == "image paths":
        return image_paths_case(folder)
    head, labels, options = {
        "ner": ("Token", ["O", "B-PLACE", "I-PLACE"], {}),
        "zero-shot": ("Sequence", ["entailment", "no"], {"task": task, "top_k": 2}),
        "rerank": ("Sequence", ["score"], {"task": task, "pair_column": "passage"}),
    }[task]
    model = shutil.copytree(tiny_model, folder / "model")
    config = json.loads((model / "config.json").read_text())
    config |= {
        "architectures": [f"BertFor{head}Classification"],
        "id2label": dict(enumerate(labels)),
    }
    (model / "config.json").write_text(json.dumps(config))
    weights = {f"bert.{name}": w for name, w in load_file(model / "model.safetensors").items()}
    random = np.random.default_rng(1)
    weights["classifier.weight"] = random.normal(0, 0.5, (len(labels), 32)).astype(np.float32)
    weights["classifier.bias"] = np.zeros(len(labels), np.float32)
    save_file(weights, model / "model.safetensors")
    if task == "zero-shot":
        options["labels_file"] = folder / "labels.txt"
        options["labels_file"].write_text("sea, and shore\nland\n")
    table = posts(9).append_column("passage", pa.array([f"passage {n}" for n in range(9)]))
    return model, table, {"column": "text", **options, **EXACT}


def assert_as_on_one_machine(predict, task, folder, tiny_model):
    """`predict(parquet_file, model, **options)` gives a function that gives the rows, as dicts."""
    model, table, options = task_case(task, folder, tiny_model)
    reference = model if isinstance(model, stoker.Model) else stoker.load(model, **options)
    expected = reference.predict(table).to_pylist()
    assert all(row["inference_error"] is None for row in expected)
    pq.write_table(table, folder / "table.parquet")
    rows = predict(str(folder / "table.parquet"), model, **options)
    for name in ("labels.txt", "model/config.json", "processor/preprocessor_config.json"):
        (folder / name).unlink(missing_ok=True)  # The workers must make do with what was shipped.
    assert_close(sorted(rows(), key=lambda row: row["id"]), expected)


def several_models(folder, tiny_model):
    """Two models that stoker runs and one of a user's; a table; and its rows with their results.

    Those are what each model gives alone. The user's model fails on the row whose `x` is 3.
    """

    def halve(x):
        if 3 in x:
            raise ValueError("three")
        return {"half": x / 2}

    ner, _, _ = task_case("ner", folder, tiny_model)
    models = {
        "topic": shutil.copytree(tiny_model, folder / "topic"),
        "names": {"model": ner, "column": "post.title"},
        "mine": stoker.wrap(lambda: halve, column="x", device="cpu"),
    }
    table = posts(60).append_column("x", pa.array(range(60)))
    table = table.append_column("post", pa.array([{"title": f"title {n}"} for n in range(60)]))
    alone = {
        "topic": stoker.load(tiny_model, column="text", **EXACT),
        "names": stoker.load(ner, column="post.title", **EXACT),
        "mine": models["mine"],
    }
    rows = table.to_pylist()
    for name, model in alone.items():
        results = model.predict(table, keep=[], max_errors=1, quiet=True).to_pylist()
        for row, result in zip(rows, results, strict=True):
            reason = result.pop("inference_error")
            row |= {f"{name}_{column}": value for column, value in result.items()}
            if name == "mine":
                row["inference_error"] = reason and f"mine: {reason}"
    return models, table, rows


SEVERAL = {"column": "text", "max_errors": 1, **EXACT}
"""The keywords for `several_models`."""


def assert_several_models(rows, expected, stats):
    assert_close(sorted(rows, key=lambda row: row["id"]), expected)
    counts = [(each["name"], each["null_rows"], each["failed_rows"]) for each in stats["models"]]
    assert counts == [("topic", 2, 0), ("names", 0, 0), ("mine", 0, 1)]
    assert (stats["rows"], stats["failed_rows"]) == (60, 1)
    assert sum(each["tokens"] for each in stats["models"]) == stats["tokens"]
    assert_close(sum(each["share"] for each in stats["models"]), 1.0)


def assert_run_of_several_models(run, folder, tiny_model):
    """`run(model, input, output, **options)`."""
    models, table, expected = several_models(folder, tiny_model)
    pq.write_table(table, folder / "in.parquet", row_group_size=10)
    files, options = (folder / "in.parquet", folder / "out"), {"partitions": 3, **SEVERAL}
    stats = run(models, *files, version=1, **options)
    assert_several_models(pq.read_table(folder / "out").to_pylist(), expected, stats)

    lost = next((folder / "out").glob("part-00002-*"))
    rows = pq.read_metadata(lost).num_rows
    lost.unlink()
    again = run(models, *files, version=1, **options)
    assert (again["complete"], again["rows"], again["resumed_rows"]) == (True, rows, 60 - rows)
    assert run(models, *files, overwrite=True, **options)["rows"] == 60


def assert_daily_job(run, folder, kind):
    """`run(model, input, output, **options)`: files come and change, and a model is added."""
    from daily_job import DailyJob

    job, logs = DailyJob(folder), {name: folder / name for name in "ab"}
    models = {name: counting_model(log, version=name) for name, log in logs.items()}
    options = {"output_format": kind, "partition_by": ["k"], "part_rows": 20}

    def put(name, first):
        job.put(name, posts(30, first).append_column("k", [["a/b", "..", None] * 10]))

    def update(names, computed, ids, **flags):
        for log in logs.values():
            log.write_bytes(b"")
        chosen = {name: models[name] for name in names}
        stats = run(chosen, job.input, job.output, **options, **flags or {"incremental": True})
        assert [log.stat().st_size for log in logs.values()] == computed
        assert (stats["complete"], stats["rows"] + stats["resumed_rows"]) == (True, len(ids))
        for name in names:
            assert [row[f"{name}_twice"] for row in job.rows()] == [2 * i for i in ids]

    put("0", 0)
    put("1", 30)
    update("a", [60, 0], range(60))
    put("1", 40)
    put("2", 70)
    ids = [*range(30), *range(40, 100)]
    update("a", [40, 0], ids)
    update("ab", [0, 90], ids)
    update("b", [0, 90], ids, overwrite=True)
    assert kind != "delta" or job.table().version() == 3


def assert_unfinished_update_is_resumed(run, folder, kind):
    """One shard of an update has run, and then more files came."""
    from daily_job import DailyJob

    job, log = DailyJob(folder, output_format=kind, partitions=2), folder / "log"
    job.model = counting_model(log, version=1)
    for n in range(4):
        job.put(n, posts(30, 30 * n))
        if n in (0, 2):
            assert job.run(shard=f"0/{1 + n // 2}")["complete"] == (n == 0)
    stats = run(job.model, job.input, job.output, incremental=True, partitions=2)
    assert (stats["complete"], stats["rows"], stats["resumed_rows"]) == (True, 60, 60)
    assert (stats["input_files"]["added"], log.stat().st_size) == (3, 120)
    assert [row["twice"] for row in job.rows()] == list(range(0, 240, 2))


def assert_run_as_on_one_machine(run, task, folder, tiny_model):
    """`run(model, input, output, **options)`. Image files are given as their folder."""
    model, table, options = task_case(task, folder, tiny_model)
    source = folder / "photos"
    if not source.exists():
        pq.write_table(table, source := folder / "table.parquet")
    stoker.run(model, source, folder / "alone", **options)
    assert run(model, source, folder / "parts", **options)["failed_rows"] == 0
    assert_close(*(pq.read_table(folder / name).to_pylist() for name in ("parts", "alone")))


def assert_chain_of_several_models(chain, folder, tiny_model):
    """`chain(parquet_file, *calls)` gives the rows, as dicts. A call is the models and keywords.

    The later models read the input, an earlier result and a row on which an earlier model failed.
    """

    def refuse(x):
        if 3 in x or 4 in x:
            raise ValueError("no")
        return {"same": x}

    models, table, expected = several_models(folder, tiny_model)
    pq.write_table(table, folder / "in.parquet")
    later = {"again": tiny_model, "picky": stoker.wrap(lambda: refuse, column="x", device="cpu")}
    last = {"count": counting_model(folder / "rows"), "plus": untyped_model("picky_same")}
    calls = (models, SEVERAL), (later, SEVERAL | {"max_errors": 2}), (last, {})
    errors = {3: "mine: ValueError: three; picky: ValueError: no", 4: "picky: ValueError: no"}
    for n, row in enumerate(expected):
        del row["inference_error"]
        same = None if n in errors else n
        row |= {"again_embedding": row["topic_embedding"], "picky_same": same, "count_twice": 2 * n}
        row |= {"plus_next": None if n in errors else n + 1, "inference_error": errors.get(n)}
    assert_close(sorted(chain(folder / "in.parquet", *calls), key=lambda row: row["id"]), expected)
    assert (folder / "rows").stat().st_size == len(expected)


def recorded_models(output):
    """The `made_by` that every part of the folder has in its footer."""
    parts = output.rglob("part-*.parquet")
    first, *others = (json.loads(pq.read_metadata(p).metadata[b"stoker.part"]) for p in parts)
    assert all(record["made_by"] == first["made_by"] for record in others)
    return first["made_by"]


def assert_parts_name_the_models_as_given(run, folder, tiny_model, monkeypatch):
    """`run(model, input, output, **options)`. Workers are given other paths and versions."""
    write_files(folder / "in", [20])
    shutil.copytree(tiny_model, folder / "model")
    monkeypatch.chdir(folder)
    models = {"topic": "./model", "mine": untyped_model("id")}
    run(models, "in", "out/", partitions=2, **EXACT)
    topic, mine = recorded_models(folder / "out")
    assert (topic["model"], topic["revision"], topic["precision"]) == ("./model", "", "fp32")
    assert (mine["name"], mine["revision"]) == ("mine", "")
