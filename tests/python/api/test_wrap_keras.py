"""Keras and TensorFlow models through `stoker.wrap`, in a process of their own."""

from api_support import run_script

SCRIPT = """
import sys, keras, numpy as np, stoker, tensorflow as tf

def check(name, module, data, expected, **options):
    with stoker.wrap(lambda device: module, **options) as model:
        results = model.predict(data, keep=[]).to_pydict()
    assert not any(results.pop("inference_error")), name
    assert results.keys() == expected.keys(), (name, results.keys())
    for column, values in expected.items():
        np.testing.assert_allclose(results[column], values, atol=1e-5, err_msg=name)
    print(name)

x = np.random.default_rng(0).normal(size=(300, 3))
dense = keras.Sequential([keras.Input([3]), keras.layers.Dense(2), keras.layers.Dropout(0.5)])
weights, bias = dense.get_weights()
linear = x @ weights + bias
check("tensor", dense, {"x": x}, {"output": linear})
check("scalars", dense, dict(zip("abc", x.T)), {"output": linear})

p, q = keras.Input([3], name="p"), keras.Input([3], name="q")
keyed = keras.Model({"p": p, "q": q}, {"less": p - q})
check("by name", keyed, {"q": x, "p": 3 * x}, {"less": 2 * x})
listed = keras.Model([p, q], [p - q, p + q])
check("in order", listed, {"a": 3 * x, "b": x}, {"d": 2 * x, "s": 4 * x}, returns=["d", "s"])

class Count(keras.Model):
    def call(self, features):
        return keras.ops.sum(features["attention_mask"], axis=1)

texts, tokenizer = ["a" * n for n in range(1, 30)], sys.argv[1]
check("subclass", Count(), texts, {"output": range(3, 32)}, tokenizer=tokenizer)
ids = keras.Input([None], dtype="int32")
padded = keras.Model(ids, keras.ops.count_nonzero(ids, axis=1))
check("ids", padded, texts, {"output": range(3, 32)}, tokenizer=tokenizer)

words = keras.layers.TextVectorization(vocabulary=["tea", "milk"], output_mode="count")
counter = keras.Sequential([keras.Input([], dtype="string"), words])
check("text", counter, ["tea tea", "milk and tea"], {"output": [[0, 2, 0], [1, 1, 1]]})

saved = tf.Module()
saved.serve = tf.function(lambda x: {"y": 2 * x}, [tf.TensorSpec([None, 3], tf.float32, "x")])
check("function", saved.serve, {"x": x}, {"y": 2 * x})
tf.saved_model.save(saved, sys.argv[2], saved.serve)
loaded = tf.saved_model.load(sys.argv[2])
check("signature", loaded.signatures["serving_default"], {"x": x}, {"y": 2 * x})

def hungry(x):
    return x + tf.zeros([1 << 50 if len(x) > 100 else 1], tf.float64)[0]

check("memory", hungry, {"x": x}, {"output": x})
"""


def test_keras_and_tensorflow(tiny_model, tmp_path):
    result = run_script(SCRIPT, tiny_model, tmp_path, env={"KERAS_BACKEND": "tensorflow"})
    assert len(result.stdout.splitlines()) == 10


TENSORFLOW_ON_A_GPU = """
import logging, os, sys, keras, numpy as np, pytest, stoker, tensorflow as tf
from tensorflow.python.eager.context import context
from stoker._external import driver

logging.getLogger("stoker").addHandler(logging.StreamHandler(sys.stdout))
driver.status, driver.gpu_memory = lambda: 0, lambda: [16 << 30]

# TensorFlow's own rules for the limit apply to a made-up GPU, which is hidden from it as it starts.
gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
tf.config.list_physical_devices()
context()._physical_devices.append(gpu)
visible, tf.config.get_visible_devices = tf.config.get_visible_devices, lambda kind: [gpu]
device = tf.device

def on_the_cpu(name):
    limits, context()._virtual_device_map = context()._virtual_device_map, {}
    scope = device("/CPU:0")
    context()._virtual_device_map = limits
    return scope

def make():
    assert tf.config.get_logical_device_configuration(gpu)[0].memory_limit == 4096
    return keras.Sequential([keras.Input([1]), keras.layers.Rescaling(2)])

tf.device = on_the_cpu
with stoker.wrap(make, gpu_memory_fraction=0.25) as model:
    assert model.predict({"x": [[1.0]]})["output"].to_pylist() == [[2]]
    assert model.settings["device"] == "cuda:0"
assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
assert tf.config.experimental.tensor_float_32_execution_enabled()
print("limited")

stoker.wrap(make, gpu_memory_fraction=0.5, precision="fp32")
assert not tf.config.experimental.tensor_float_32_execution_enabled()

tf.config.get_visible_devices = visible
with pytest.raises(stoker.DeviceError, match="tensorflow sees 0 usable GPUs; install tensorflow"):
    stoker.wrap(make, device="cuda")
"""


def test_tensorflow_on_a_stand_in_for_a_gpu():
    result = run_script(TENSORFLOW_ON_A_GPU, env={"KERAS_BACKEND": "tensorflow"})
    assert result.stdout.splitlines() == [
        "limited",
        "`gpu_memory_fraction` cannot limit tensorflow; import it outside the factory, and use it "
        "only inside",
    ]


KERAS_ON_TORCH = """
import keras, stoker
from stoker._external import keras_adapter

def make():
    return keras.Sequential([keras.Input([1]), keras.layers.Dense(1, kernel_initializer="ones")])

def check(factory):
    with stoker.wrap(factory, device="cpu") as model:
        assert model.predict({"x": [[3.0]]})["output"].to_pylist() == [[3]]

check(make)

# A model from another device is copied. Only the original's call is broken.
with keras.device("cpu"):
    elsewhere = make()
elsewhere.predict_on_batch = None
keras_adapter._device_of = lambda weight: "cuda:0"
check(lambda: elsewhere)

class Unsaved(keras.Sequential):
    def get_config(self):
        raise NotImplementedError

check(lambda: Unsaved(make().layers))
"""


def test_keras_on_pytorch_follows_the_device():
    """Keras's default device is "meta", which holds no values, in the place of a GPU."""
    env = {"KERAS_BACKEND": "torch", "KERAS_TORCH_DEVICE": "meta"}
    assert run_script(KERAS_ON_TORCH, env=env).stderr.count("Keras cannot copy it to cpu") == 1
