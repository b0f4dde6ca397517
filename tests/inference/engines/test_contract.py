"""What holds for every engine."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from boneage.inference import engines
from boneage.inference.engines import BUNDLE_CACHE, EngineError
from tests.inference.engines.graphs import BINS, WIDTH, batch, expected_months, head_months, write_graph

TOLERANCE_MONTHS = {"FP32": 0.001, "FP16": 0.1, "bf16": 0.7}


open_engine = partial(engines.open_engine, allow_bf16=True)


@pytest.fixture(params=["openvino", "openvino-fp32", "real_gpu", "simulated_gpu"])
def kind(request):
    if request.param.startswith("openvino"):
        return request.param
    request.getfixturevalue(request.param)
    return "tensorrt"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def engine(graph, kind, cache):
    return open_engine(graph, kind, cache_dir=cache, threads=1)


def assert_right(engine, inputs, weights_seed=0):
    months = engine.run(inputs)["months"]
    assert months == pytest.approx(expected_months(inputs, weights_seed), abs=TOLERANCE_MONTHS[engine.precision])


def test_batches_of_any_size_in_any_order_give_the_right_answers(engine, kind):
    assert engine.name == kind.removesuffix("-fp32")
    for size in (1, 8, 3, 19, 2, 10, 1):
        assert_right(engine, batch(size, seed=size))
    shapes = {name: (output.shape, output.dtype) for name, output in engine.run(batch(3)).items()}
    assert shapes == {"features": ((3, WIDTH), "f4"), "months": ((3,), "f4"), "distribution": ((3, BINS), "f4")}


@pytest.mark.parametrize("kind", ["openvino", "openvino-fp32"])
def test_a_long_run_of_batches_gives_each_item_the_answer_that_it_gets_alone(graph, kind, cache):
    inputs = batch(7)
    for _ in ("compiled", "from the cache"):
        engine = open_engine(graph, kind, cache_dir=cache)
        alone = [engine.run({name: each[[item]] for name, each in inputs.items()})["months"][0] for item in range(7)]
        for _ in range(8):
            assert engine.run(inputs)["months"].tolist() == alone


def test_a_later_run_leaves_an_earlier_result_alone(engine):
    first = engine.run(batch(2, seed=1))["months"]
    kept = first.copy()
    engine.run(batch(2, seed=2))
    assert np.array_equal(first, kept)


def test_a_mirrored_view_is_read_as_it_looks(engine):
    inputs = batch(2)
    assert_right(engine, inputs | {"crops": inputs["crops"][..., ::-1]})


def test_threads_that_share_an_engine_get_their_own_answers(engine):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: assert_right(engine, batch(3, seed)), range(40)))


@pytest.mark.parametrize(
    "inputs",
    [
        batch(0),
        {"crops": batch(2)["crops"]},
        batch(2) | {"male": batch(1)["male"]},
        batch(2) | {"crops": np.ones((2, 1, 1, 1))},
    ],
    ids=["empty", "missing", "uneven", "would broadcast"],
)
def test_inputs_that_do_not_fit_are_an_error(engine, inputs):
    with pytest.raises(EngineError, match="takes one or more items"):
        engine.run(inputs)


def test_the_second_start_compiles_nothing(engine, graph, kind, cache):
    before = {path.stat().st_ino for path in cache.iterdir()}
    assert_right(open_engine(graph, kind, cache_dir=cache, threads=1), batch(2))
    assert before and {path.stat().st_ino for path in cache.iterdir()} == before


def test_new_weights_under_the_old_name_are_compiled_afresh(engine, graph, kind, cache):
    write_graph(graph, seed=1)
    assert_right(open_engine(graph, kind, cache_dir=cache, threads=1), batch(2), weights_seed=1)


@pytest.mark.parametrize(
    "harm", [lambda plan: plan[: len(plan) // 2], lambda plan: plan[:-900] + bytes(900), lambda _: b""]
)
def test_a_damaged_cache_is_rebuilt(engine, graph, kind, cache, harm):
    harmed = {stored: harm(stored.read_bytes()) for stored in cache.iterdir()}
    for stored, content in harmed.items():
        stored.write_bytes(content)
    assert_right(open_engine(graph, kind, cache_dir=cache, threads=1), batch(2))
    assert harmed and all(stored.read_bytes() != content for stored, content in harmed.items())


def test_an_engine_starts_where_nothing_can_be_written(graph, kind, caplog):
    assert_right(open_engine(graph, kind, cache_dir=graph / "below a file"), batch(2))
    assert "could not be cached" in caplog.text


def test_nothing_is_written_to_the_bundle_unless_asked(graph, kind, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    open_engine(graph, kind)
    assert list(graph.parent.iterdir()) == [graph]
    assert any((tmp_path / "home" / "boneage" / "engines").iterdir())


def test_an_engine_exported_into_the_bundle_serves_any_thread_count(graph, kind, cache):
    open_engine(graph, kind, cache_dir=graph.parent / BUNDLE_CACHE)
    assert_right(open_engine(graph, kind, cache_dir=cache, threads=1), batch(2))
    assert not cache.exists()


def test_a_file_that_is_no_graph_is_an_error(graph, kind, cache):
    graph.write_bytes(b"not a graph")
    with pytest.raises(EngineError, match=r"small\.onnx"):
        open_engine(graph, kind, cache_dir=cache)


def test_in_bf16_the_head_still_computes_in_fp32(graph, cache):
    outputs = open_engine(graph, "openvino", cache_dir=cache).run(inputs := batch(8))
    assert outputs["months"] == pytest.approx(head_months(outputs["features"], inputs["male"]), abs=0.001)
