import math
import pickle

import pytest


@pytest.fixture
def model(torch):
    nn = torch.nn
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 1))


def train(torch, model, run, steps, optimizer=None, scale=lambda _step: 1.0):
    """Returns the gradient norms."""
    optimizer, norms = optimizer or torch.optim.SGD(model.parameters(), lr=0.02), {}
    for step in steps:
        inputs = torch.randn(64, 4)
        loss = (model(inputs * scale(step)) - inputs.sum(1, keepdim=True)).square().mean()
        loss.backward()
        norms[step] = torch.cat([each.grad.flatten() for each in model.parameters()]).norm().item()
        optimizer.step()
        optimizer.zero_grad()
        run.log({"loss": loss}, step)
    return norms


def test_watch_logs_the_real_figures_and_they_raise_no_false_alarm(torch, model, served, caplog):
    with served.init() as run:
        run.watch(model, every=10)
        norms = train(torch, model, run, range(201))
        pickle.dumps(model)
    assert served.curve("watch/grad_norm") == pytest.approx({step: norms[step] for step in range(0, 201, 10)}, rel=1e-4)
    assert served.curve("watch/running_var/1")[200] == model[1].running_var.max().item()
    assert set(served.curve("watch/nonfinite_grads").values()) == {0}
    assert served.report()["anomalies"] == []
    assert (run.should_stop(), caplog.messages) == (False, [])


def test_a_variance_that_blows_up_under_a_normal_loss_is_found(torch, model, served):
    with served.init() as run:
        run.watch(model, every=5)
        train(torch, model, run, range(200), scale=lambda step: 1e5 if step >= 100 else 1.0)
    (anomaly,) = (each for each in served.report()["anomalies"] if each["kind"] == "variance_blowup")
    assert (anomaly["tag"], anomaly["first_step"], anomaly["severity"]) == ("watch/running_var/1", 100, "critical")


def test_nonfinite_values_are_counted(torch, model, served):
    with served.init() as run:
        run.watch(model, every=1)
        train(torch, model, run, range(12), scale=lambda step: math.nan if step == 10 else 1.0)
    weights = served.curve("watch/nonfinite_weights")
    assert (weights[9], weights[11]) == (0, sum(each.numel() for each in model.parameters()))
    assert served.curve("watch/grad_norm")[10] == "NaN"
    assert run.should_stop()


def test_a_resumed_training_counts_on_and_another_model_does_not_count(torch, model, served):
    other = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    with served.init() as run:
        run.watch(model, every=2)
        other.step()
        train(torch, model, run, range(5000, 5003))
        train(torch, model, run, range(5003, 5006), torch.optim.Adam(model.parameters()))
    assert list(served.curve("watch/grad_norm")) == [5000, 5002, 5004]


def test_closures_sparse_gradients_half_precision_and_huge_norms(torch, served, caplog):
    model = torch.nn.ModuleList([torch.nn.Embedding(9, 1, sparse=True), torch.nn.Linear(1, 4, False).half()])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)

    def closure():
        (model[0](torch.tensor([1])).sum() * factor + model[1].weight.float().sum() * 6e4).backward()

    with served.init() as run:
        run.watch(model, every=1)
        for factor in (0.0, 1e30):  # noqa: B007
            optimizer.zero_grad()
            optimizer.step(closure)
    assert served.curve("watch/grad_norm") == pytest.approx({0: 1.2e5, 1: 1e30})
    assert not [message for message in caplog.messages if "watching" in message]


def test_a_loss_scaler_does_not_distort_the_norm(torch, served):
    model = torch.nn.Linear(1, 1, bias=False)
    optimizer, scaler = torch.optim.AdamW(model.parameters(), fused=True), torch.amp.GradScaler("cpu")
    with served.init() as run:
        run.watch(model, every=1)
        for factor in (3.0, math.inf, 3.0):
            optimizer.zero_grad()
            scaler.scale(model.weight.sum() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
    norms = served.curve("watch/grad_norm")
    assert (norms[0], norms[2], served.report()["verdict"]) == (3.0, 3.0, "healthy")


def test_tensors_of_any_kind(torch, served, caplog):
    total = torch.tensor(1.0)
    with served.init() as run:
        graph = torch.ones(1, requires_grad=True) * 2
        run.log({"total": total, "graph": graph, "half": torch.tensor(0.5).bfloat16()}, torch.tensor(3))
        total += 1
        run.log({"ids": torch.arange(9), "wide": torch.tensor([-3e38, 3e38]), "weight": torch.full((4,), math.nan)})
    assert [served.curve(tag) for tag in ("total", "graph", "half")] == [{3: 1.0}, {3: 2.0}, {3: 0.5}]
    assert {"ids", "wide"} < served.tags()
    assert [(each["kind"], each["tag"]) for each in served.report()["anomalies"]] == [("nan_histogram", "weight")]


def test_watching_something_else_only_warns(served, caplog):
    with served.init() as run:
        run.watch(object())
    assert "not a PyTorch module" in caplog.text
