"""Worker processes beside threads, other processes and signals."""

import signal

import pytest

from tests.pipeline.programs import PATIENCE, output_of, started

LOCKED = """
    lock, parent = threading.Lock(), os.getpid()

    def locked(x):
        with lock:
            time.sleep(0.4 if x in (1, 39) and os.getpid() == parent else 0)
        return x

    class Locked:
        def __len__(self):
            return 5

        def __getitem__(self, index):
            return locked(index)
"""


@pytest.mark.parametrize(
    ("pipeline", "more"),
    [
        ("threaded.filter(lambda x: True).map(locked, python_multiprocessing=True)", []),
        ("threaded + ds.GeneratorDataset(Locked(), 'id', None, None, None, 2, False)", [*range(5)]),
    ],
)
def test_workers_inherit_no_lock_that_the_pipelines_threads_hold(pipeline, more):
    code = f"""{LOCKED}
    threaded = ordered(40).map(locked, num_parallel_workers=2)
    print(ids({pipeline}))
    """
    assert output_of(code) == str([*range(40), *more])


def test_a_fork_waits_for_the_tasks_of_another_pipeline_and_says_why():
    code = """
    lock, holding, warned = threading.Lock(), threading.Event(), threading.Event()

    def hold(x):
        if x == 1:
            with lock:
                holding.set()
                warned.wait()
        return x

    def take(x):
        with lock:
            return x

    warnings.showwarning = lambda message, *_: print(message) or warned.set()
    training = iter(ordered(3).map(hold))
    next(training), holding.wait()
    print(ids(ordered(3).map(take, python_multiprocessing=True)), ids(training))
    """
    warning, rows = output_of(code).splitlines()
    assert "waiting to start until hold (<string>, line " in warning
    assert rows == "[0, 1, 2] [1, 2]"


def test_a_pipeline_inside_a_task_uses_no_processes_and_stalls_no_fork():
    code = """
    def own_pids(x):
        inner = ordered(20).map(lambda _: os.getpid(), python_multiprocessing=True)
        return set(ids(inner)) == {os.getpid()}

    busy = threading.Thread(target=lambda: print(set(ids(ordered(60).map(own_pids)))))
    busy.start()
    forked = [ids(ordered(2).map(own_pids, python_multiprocessing=True)) for _ in range(5)]
    busy.join()
    print(forked == [[True, True]] * 5)
    """
    assert output_of(code).split() == ["{True}", "True"]


def test_only_our_own_processes_are_ended():
    code = """
    context, children, fork = multiprocessing.get_context("fork"), [], os.fork

    def start_child():
        children.append(context.Process(target=signal.pause, daemon=True))
        children[-1].start()

    def fork_beside_another_thread():
        if (pid := fork()) and threading.current_thread() is threading.main_thread():
            thread = threading.Thread(target=start_child)
            thread.start(), thread.join(0.5)
        return pid

    os.fork = fork_beside_another_thread
    ids(ordered(9).map(abs, python_multiprocessing=True))
    while len(children) < 2 or not children[-1].pid:
        time.sleep(0.01)
    children[0].join(0.2)
    print([child.is_alive() for child in children])
    """
    assert output_of(code) == "[True, True]"


def test_a_worker_that_dies_while_it_sends_is_an_error():
    code = """
    def die_at_large_write(write):
        def replacement(descriptor, data, *rest):
            if len(data) > 2**25:
                write(descriptor, data[: 2**12], *rest)
                os.kill(os.getpid(), signal.SIGKILL)
            return write(descriptor, data, *rest)
        return replacement

    def large(x):
        os.pwrite = die_at_large_write(os.pwrite)
        send = multiprocessing.connection.Connection._send
        send.__defaults__ = (die_at_large_write(os.write),)
        return np.zeros(67_000_000, np.uint8)

    import multiprocessing.connection
    try:
        list(ordered(1).map(large, python_multiprocessing=True))
    except mindrecord.DataError as error:
        print(error)
    """
    assert output_of(code).startswith("A worker process died")


def test_a_death_is_noticed_while_an_earlier_row_is_still_in_work():
    code = """
    def work(x):
        return os.kill(os.getpid(), signal.SIGKILL) if x else signal.pause()

    try:
        list(ordered(2).map(work, python_multiprocessing=True))
    except mindrecord.DataError as error:
        print(error)
    """
    assert output_of(code).startswith("A worker process died of signal 9.")


def test_ctrl_c_while_workers_start_ends_the_program():
    code = """
    forks = []

    def interrupt_after_the_third():
        forks.append(1)
        if len(forks) == 3:
            os.killpg(0, signal.SIGINT)
            time.sleep(0.05)

    os.register_at_fork(after_in_parent=interrupt_after_the_third)
    data = ordered(100).map(lambda x: signal.pause(), None, None, 8, python_multiprocessing=True)
    list(data)
    """
    output_of(code, status=-signal.SIGINT)


@pytest.mark.parametrize(
    ("processes", "blow"), [(False, signal.SIGINT), (True, signal.SIGINT), (True, signal.SIGKILL)]
)
def test_a_signal_leaves_no_process(processes, blow):
    code = f"""
    def slow(x):
        time.sleep(0.01 if x < 3 or not {processes} else 600)
        return x

    for (x,) in ordered(10**5).map(slow, python_multiprocessing={processes}):
        print(x, flush=True)
    """
    with started(code) as program:
        program.stdout.readline()
        program.send_signal(blow)
        program.communicate(timeout=PATIENCE)
    assert program.returncode == -blow


@pytest.mark.parametrize("processes", [False, True])
def test_a_started_iterator_is_refused_in_a_forked_child(processes):
    code = f"""
    rows = iter(ordered(5000).map(abs, python_multiprocessing={processes}))
    first = ids([next(rows)])
    if not os.fork():
        try:
            ids(rows)
        except mindrecord.UsageError as error:
            print(error)
        sys.exit()
    os.wait()
    print(first + ids(rows) == list(range(5000)))
    """
    refusal, unharmed = output_of(code).splitlines()
    assert "started before a fork" in refusal
    assert unharmed == "True"


def test_a_batch_from_a_worker_stays_private_across_a_fork():
    code = """
    rows = iter(ordered(30).map(lambda x: np.full(2**18, x), python_multiprocessing=True).batch(2))
    (kept,), (changed,) = next(rows), next(rows)
    done, signal_done = os.pipe()
    if not os.fork():
        changed[:] = -1
        os.read(done, 1)
        os._exit(np.unique(kept).tolist() != [0, 1])
    del kept
    print(sum(1 for _ in rows))
    os.write(signal_done, b"!")
    print(os.wait()[1], np.unique(changed).tolist())
    """
    assert output_of(code).splitlines() == ["13", "0 [2, 3]"]


def test_the_exit_is_quiet_with_an_iterator_in_mid_pass():
    code = """
    def talk(x):
        if x == 0:
            print("from a worker")
        return x

    threads = iter(ordered(10**6).map(abs))
    processes = iter(ordered(10**6).map(talk, python_multiprocessing=True))
    next(threads), next(processes)
    """
    assert output_of(code) == "from a worker"
