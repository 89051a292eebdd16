"""`embed` on plain modules, against forward passes of one row at a time."""

import pytest
from numpy.testing import assert_allclose

import everyprobe as ep

torch = pytest.importorskip("torch")
nn, data = torch.nn, torch.utils.data
pytestmark = pytest.mark.usefixtures("one_thread")

IMAGES = torch.randn(20, 3, 6, 6, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def model():
    torch.manual_seed(0)
    parts = nn.Conv2d(3, 4, 3), nn.ReLU(True), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(2)
    return nn.Sequential(*parts, nn.Conv1d(4, 5, 2), nn.Linear(15, 7), nn.Flatten())


@pytest.fixture
def rows_run(model):
    """How many rows have reached each layer. The trials of the layers count too."""
    counts = dict.fromkeys(range(len(model)), 0)
    for at, each in enumerate(model):
        each.register_forward_hook(
            lambda _, x, __, at=at: counts.update({at: counts[at] + len(x[0])})
        )
    return counts


@pytest.mark.parametrize("pooling", ["mean", "max", "first", "last"])
def test_each_layer_is_pooled_over_its_places_and_the_model_is_left_as_it_was(model, pooling):
    model[3].eval()
    found = ep.embed(model, IMAGES, ["7", "0", 2, "5", "6"], pooling, batch_size=6)
    assert [*found] == ["0", "2", "5", "6", "7"]
    assert [each.training for each in model] == [at != 3 for at in range(8)]
    assert not any(each._forward_hooks for each in model.modules())
    assert not model[2].running_mean.any()
    for name, values in found.items():
        own = model.eval()[: int(name) + 1](IMAGES).detach().numpy()
        own = own.reshape(20, own.shape[1], -1).swapaxes(1, 2) if name != "6" else own
        pooled = {"mean": own.mean(1), "max": own.max(1), "first": own[:, 0], "last": own[:, -1]}
        assert_allclose(values, pooled[pooling], atol=1e-6)


def test_every_form_of_the_inputs_agrees(model):
    labelled = data.TensorDataset(IMAGES, torch.arange(20))
    forms = IMAGES.double().numpy(), [*IMAGES], iter(IMAGES), labelled
    for own in (*forms, data.DataLoader(labelled, 7), data.DataLoader(IMAGES, 7)):
        assert_allclose(ep.embed(model, own, -1)["7"], model.eval()(IMAGES).detach(), atol=1e-6)


def test_the_pass_stops_at_the_last_layer_that_is_asked_for(model, rows_run):
    ep.embed(model, IMAGES, "2")
    assert (
        rows_run[2] - rows_run[3] == 22
    )  # the first row is run twice more, to see if it is random


def test_the_cache_runs_only_new_rows_and_is_never_stale(model, tmp_path):
    def run(rows=IMAGES, progress=None, **more):
        done = []
        told = progress or (lambda count, _: done.append(count))
        found = ep.embed(model, rows, cache=tmp_path, batch_size=4, progress=told, **more)
        return found, len(rows) - done[0]

    def killed(done, _):
        if done == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(progress=killed)
    (first, count), (again, none) = run(), run(layers="0,5")
    assert (count, none) == (12, 0)
    assert_allclose(again["5"], ep.embed(model, IMAGES)["5"], atol=1e-6)
    again["5"][:] = 0  # which must not reach the cache
    mixed, count = run(torch.cat([IMAGES[:2] + 1, IMAGES.flip(0)]))
    assert count == 2
    assert_allclose(mixed["5"][2:], first["5"][::-1])
    assert run(pooling="max")[1] == 20
    model[2].eps = 0.5
    assert run()[1] == 20
    model[0].bias.data += 1
    assert run()[1] == 20
    next(tmp_path.glob("*/*/5.npy")).write_bytes(b"damaged")
    assert_allclose(run()[0]["5"], ep.embed(model, IMAGES)["5"], atol=1e-6)


@pytest.mark.parametrize(
    ("inputs", "more", "message"),
    [
        (IMAGES, {"layers": "9"}, "has no layer '9'"),
        (IMAGES, {"pooling": "sum"}, "choose from"),
        (IMAGES, {"template": "a {}"}, "template is for text"),
        (IMAGES, {"device": "tpu"}, "no device 'tpu'"),
        (IMAGES[:, :2], {}, "failed on the batch of row 0"),
        (IMAGES[:0], {}, "no inputs"),
        (torch.cat([IMAGES, IMAGES[:1] / 0]), {}, "not finite for the input in row 20"),
        (data.DataLoader(IMAGES, 4, shuffle=True), {}, "shuffle=False"),
        (["a text"], {}, "pass processor="),
        ("a text", {}, "pass a list"),
    ],
)
def test_bad_input(model, inputs, more, message):
    with pytest.raises(ep.InputError, match=message):
        ep.embed(model, inputs, **more)
    assert model.training
