"""`to_torch()` under PyTorch's trainers: every row once, new orders, and exact resumes."""

import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec

import pytest

import mindrecord
import mindrecord.dataset as ds
from tests.helpers import FIXTURES, ROOT, unavailable
from tests.manual.runner import code_of
from tests.pipeline.programs import output_of

pytestmark = pytest.mark.torch

WORKERS = {"num_workers": 2}
KEPT = WORKERS | {"persistent_workers": True}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture
def train(tmp_path):
    """Gives, for each rank and epoch, the rows that were trained on; or else the ranks' errors."""
    if not all(map(find_spec, ["accelerate", "lightning", "torchdata"])):
        unavailable("the trainers are not installed; run `make test-torch`")

    def run(trainer, ranks=1, fails=False, **options):
        script = ROOT / "tests/frameworks/scripts/train_torch.py"
        command = [sys.executable, script, trainer, tmp_path, json.dumps(options)]
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
        group |= {"WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks, "GLOO_SOCKET_IFNAME": "lo"}
        processes = []
        for rank in range(ranks):
            variables = group | {"RANK": rank, "LOCAL_RANK": rank} if ranks > 1 else {}
            environment = os.environ | {name: str(value) for name, value in variables.items()}
            with open(tmp_path / f"errors{rank}", "w") as errors:
                processes.append(subprocess.Popen(command, env=environment, stderr=errors))
        try:
            statuses = [process.wait(240) for process in processes]
        finally:
            for process in processes:
                process.kill()
        errors = [(tmp_path / f"errors{rank}").read_text() for rank in range(ranks)]
        assert [bool(status) for status in statuses] == [fails] * ranks, "\n".join(errors)
        files = (tmp_path / f"rank{rank}.json" for rank in range(ranks))
        return errors if fails else [json.loads(file.read_text()) for file in files]

    return run


def joined(lists):
    return [row for rows in lists for row in rows]


def assert_fresh_epochs(ranks, rows=48):
    """No row comes twice in an epoch, and each epoch has an order of its own."""
    epochs = [joined(shares) for shares in zip(*ranks, strict=True)]
    assert [(len(epoch), len(set(epoch))) for epoch in epochs] == [(rows, rows)] * 3
    assert len(set(map(tuple, epochs))) == 3


def assert_rest(resumed, unbroken, steps):
    """Each step has 4 rows."""
    for rest, whole in zip(resumed, unbroken, strict=True):
        assert joined(rest) == joined(whole)[4 * steps :]


@pytest.mark.parametrize("loader", [{}, WORKERS, KEPT], ids=["own", "workers", "kept"])
def test_lightning_with_a_limit(train, loader):
    assert_fresh_epochs(train("lightning", loader=loader, limit=5), rows=20)


def test_lightning_goes_on_after_an_epoch(train):
    unbroken = train("lightning", 2, loader=WORKERS)
    assert_fresh_epochs(unbroken)
    assert_rest(train("lightning", 2, loader=WORKERS, resume="step=6.ckpt"), unbroken, 6)


def test_lightning_goes_on_inside_an_epoch(train):
    unbroken = train("lightning", 2, stateful=True, every=8)
    assert_fresh_epochs(unbroken)
    assert_rest(train("lightning", 2, stateful=True, resume="step=8.ckpt"), unbroken, 8)


@pytest.mark.parametrize("dispatch", [True, False])
def test_accelerate_deals_every_row_once(train, dispatch):
    unbroken = train("accelerate", 2, dispatch=dispatch)
    assert_fresh_epochs(unbroken)
    assert_rest(train("accelerate", 2, dispatch=dispatch, skip=8), unbroken, 8)


def test_accelerates_own_state_gets_a_warning(train, tmp_path):
    assert_fresh_epochs(train("accelerate", 2, stateful=True, stop=8, loader=WORKERS))
    assert "skip_first_batches" not in (tmp_path / "errors0").read_text()
    train("accelerate", 2, stateful=True, resume=True, loader=WORKERS)
    assert "skip_first_batches" in (tmp_path / "errors0").read_text()


@pytest.mark.parametrize("dispatch", [True, False])
def test_accelerate_may_not_shard_again(train, dispatch):
    for error in train("accelerate", 2, fails=True, sharded=True, dispatch=dispatch):
        assert "has num_shards, and Accelerate would shard it" in error


def test_a_sharded_loader_works_beside_accelerate(train):
    assert_fresh_epochs(train("accelerate", 2, sharded=True, prepare=False))


def test_distributed_data_parallel(train):
    """One rank looks at a batch first, and its workers read the whole pass meanwhile."""
    loader = WORKERS | {"prefetch_factor": 8}
    assert_fresh_epochs(train("plain", 2, loader=loader, peek=True, limit=2), rows=16)
    unbroken = train("plain", 2, loader=loader, peek=True, stateful=True, stop=8)
    assert_fresh_epochs(unbroken)
    assert_rest(train("plain", 2, loader=loader, stateful=True, resume=True), unbroken, 8)


@pytest.mark.parametrize(
    ("loader", "steps", "seed"),
    [({}, 5, {}), ({}, 12, {}), (WORKERS, 5, {}), (WORKERS, 17, {"seed": 1}), (KEPT, 12, {})],
)
def test_a_stateful_loader_resumes(train, loader, steps, seed):
    unbroken = train("plain", loader=loader, stateful=True, stop=steps, **seed)
    assert_fresh_epochs(unbroken)
    assert_rest(train("plain", loader=loader, stateful=True, resume=True, **seed), unbroken, steps)


def test_a_stateful_loader_takes_any_pipeline_but_no_other_ones_state(train):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def loader(data):
        return StatefulDataLoader(data.to_torch(), None)

    first, second = (loader(ds.GeneratorDataset(lambda: iter(range(5)), "id")) for _ in range(2))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert [row["id"] for row in second] == [1, 2, 3, 4]
    first, second = (loader(ds.NumpySlicesDataset(list(range(size)))) for size in (5, 6))
    second.load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match="The data differs"):
        iter(second)


def test_worker_processes_draw_apart_from_pytorch():
    code = """
        import torch
        torch.ones(300, 300).matmul(torch.ones(300, 300))
        def draw(_):
            return torch.rand(1, dtype=torch.float64) + 0 * torch.ones(10**5).sum()
        data = ordered(48).map(draw, python_multiprocessing=True, num_parallel_workers=2)
        print(len({row[0].item() for _ in range(2) for row in data}))
    """
    assert output_of(code) == "96"


@pytest.mark.parametrize("rows", ["data", "DataLoader(data.to_torch(), None)"])
def test_the_exit_is_quiet_where_dill_keeps_the_main_module(rows):
    code = f"""
        import dill
        from torch.utils.data import DataLoader
        data = ordered(10_000).map(lambda n: n).batch(4)
        kept = iter({rows})
        print(len(next(kept)))
    """
    assert output_of(code) == "1"


def test_the_recipe_trains_on_two_processes(train, tmp_path):
    mindrecord.convert(FIXTURES / "shapes", tmp_path / "out")
    report = (
        "with open(f'rank{rank}', 'w') as file:\n"
        "    file.write(f'{len(loader)} {next(model.parameters()).sum()}')\n"
        "os._exit(0)\n"  # For the same reason as in scripts/train_torch.py.
    )
    (tmp_path / "train.py").write_text(code_of("docs/training.md", "torch") + report)
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*launch, *address, "train.py"], cwd=tmp_path, env=environment, check=True)
    one, two = ((tmp_path / f"rank{rank}").read_text() for rank in range(2))
    assert one == two
    assert one.startswith("3 ")
