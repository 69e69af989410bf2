import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

from verify import losses
from verify.core import Functions, engine
from verify.core.compiled import chunks


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("columns", [1, 2, 7, 8, 9, 16, 25, 32, 33, 67, 131])
def test_every_edge_of_a_tile(case, no_numpy_path, order, columns):
    case("softmax", "numba", 515 + columns, columns).assert_literal(lambda X: X.copy(order))
    for classes in (2, 10, 17):
        c = case("multinomial", "numba", 70 + columns, columns, classes)
        full = np.column_stack([np.ones(len(c.X)), c.X])
        expected = full.T @ c.f.derivative(full @ c.w, c.y) / len(full)
        assert c.f.gradient(c.w, c.X.copy(order), c.y) == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("name", ["focal", "huber", "poisson", "log_cosh", "probit"])
def test_other_losses_compile(case, no_numpy_path, name):
    case(name, "numba").assert_literal()


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_rows_compile(case, no_numpy_path, index):
    c = case("softmax", "numba", rows=60_000)
    X = sparse.csr_array(c.X)
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    assert c.f.gradient(c.w, X, c.y) == pytest.approx(c.literal()[1], abs=1e-14)


def test_unaligned_and_read_only_data(case):
    c = case("softmax", "numba")
    X = np.frombuffer(b" " + c.X.tobytes(), offset=1).reshape(c.X.shape)
    c.assert_literal(lambda _: X)


def test_what_cannot_be_traced_runs_on_numpy(case):
    looks = "\nplain = value_and_derivative\ndef value_and_derivative(z, y):\n"
    looks += "    return plain(z, y) if z.any() else (z, z)"
    c = case("softmax", "numpy")
    c.f = Functions.from_source(losses.softmax.source + looks, engine="numba")
    c.assert_literal()


def test_results_do_not_depend_on_threads(case):
    c = case("softmax", "numba", rows=200_000, columns=9)

    def answer(_):
        return c.f.gradient(c.w, c.X, c.y).tobytes(), c.f.hessian(c.w, c.X, c.y).tobytes()

    with ThreadPoolExecutor(4) as pool:
        answers = set(pool.map(answer, range(12)))
    with threadpool_limits(1):
        assert answers == {answer(0)}


def test_a_limit_of_one_thread_is_kept(case, monkeypatch):
    c, threads, sweep = case("softmax", "numba", rows=400_000), [], chunks._sweep_chunk

    def watched(*arguments):
        threads.append(threading.current_thread())
        return sweep(*arguments)

    monkeypatch.setattr(chunks, "_sweep_chunk", watched)
    with threadpool_limits(1):
        c.f.gradient(c.w, c.X, c.y)
    assert len(threads) > 1
    assert set(threads) == {threading.current_thread()}


def test_small_data_is_compiled_only_when_it_keeps_coming_back(case, monkeypatch):
    monkeypatch.setattr(engine, "PATIENCE", 20 * engine.CALL_OVERHEAD)
    c, f = case("softmax", "numpy"), losses.softmax.using("auto")
    for rows in range(1, 100):
        f.cost(c.w, c.X[:rows], c.y[:rows])
    assert not f.engine.loaded
    for _ in range(20):
        f.cost(c.w, c.X, c.y)
    assert f.engine.loaded
    assert not f.problem(c.X, c.y).compiled


def run(program, **environment):
    program = f"import sys, numpy as np\nfrom verify.losses import softmax\n{program}"
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


LARGE_CALL = "print(softmax.cost(np.zeros(11), np.ones((50_000, 10)), np.ones(50_000)))"


def test_a_small_call_loads_neither_numba_nor_scipy():
    program = "softmax.hessian([0, 1], [[2]], [1]); print(*{'numba', 'scipy'} & set(sys.modules))"
    assert run(program).strip() == ""


def test_large_data_works_without_numba():
    assert float(run(f"sys.modules['numba'] = None\n{LARGE_CALL}")) == pytest.approx(np.log(2))


def test_a_second_process_compiles_nothing(case):
    c = case("softmax", "numba")
    c.f.cost(c.w, c.X, c.y)
    log = run(LARGE_CALL, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in log
    assert "saved" not in log
