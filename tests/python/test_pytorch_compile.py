"""torch.compile(backend="kiln") behaves as eager mode does."""

import copy
import gc
import subprocess
import sys

import kilnrt
import numpy as np
import pytest
from python_support import needs_gpu
from pytorch_support import assert_close, compiled, fallbacks, small_network, torch, total

nn = torch.nn


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param


@torch.library.custom_op("kiln_tests::median_of_rows", mutates_args=())
def median_of_rows(x: torch.Tensor) -> torch.Tensor:
    return x - x.median(-1, keepdim=True).values


median_of_rows.register_fake(torch.empty_like)


def test_importing_kilnrt_leaves_pytorch_alone():
    script = "import sys, kilnrt; kilnrt.pytorch.report(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_network_is_one_engine(device, layout):
    model = small_network().to(device, memory_format=layout)
    x = torch.randn(2, 3, 9, 11, device=device).contiguous(memory_format=layout)
    fast = compiled(model)
    for _ in range(3):
        assert_close(fast(x.normal_()), model(x))
    assert (total("pieces"), total("builds"), total("refits"), fallbacks()) == (1, 1, 0, [])


def test_custom_operators_split_the_graph_no_more_than_they_must(device, caplog):
    first, second = nn.Linear(6, 6).to(device), nn.Linear(6, 6).to(device)

    def model(x):
        left = second(median_of_rows(first(x).relu()))
        return left + median_of_rows(x.tanh()).exp()

    x = torch.randn(3, 6, device=device)
    assert_close(compiled(model)(x), model(x))
    assert total("pieces") == 2
    assert "2 x kiln_tests.median_of_rows: It is a custom operator." in repr(kilnrt.pytorch.report())
    assert "median_of_rows" in caplog.text


def test_a_branch_on_the_data_is_taken_anew_in_each_call():
    layer = nn.Linear(4, 4)

    def model(x):
        y = layer(x)
        return y.sin() if x.sum() > 0 else y.cos() * 2

    fast = compiled(model)
    for sign in (1, -1, 1):
        x = sign * torch.rand(2, 4)
        assert_close(fast(x), model(x))
    assert (total("pieces"), fallbacks()) == (3, [])


def test_sizes_and_branches_that_depend_on_the_data_may_be_in_the_graph():
    def model(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,))
        return y[y > 0].sum() * x

    fast = compiled(model, fullgraph=True)
    for x in (torch.rand(5), -torch.rand(5)):
        assert_close(fast(x), model(x))
    assert "cond" in fallbacks()


def test_random_numbers_are_eager_modes():
    def model(x):
        first = torch.rand_like(x.exp()) + 1
        return first * torch.randn(4) + nn.functional.dropout(x, 0.5)

    x, fast = torch.randn(4), compiled(model)
    results = [(torch.manual_seed(3), function(x))[1] for function in (fast, fast, model)]
    assert_close(results[1], results[2])


def assign(model):
    model.load_state_dict({name: value + 1 for name, value in model.state_dict().items()}, assign=True)


def merge_lora(model):
    model[6].weight.data += torch.randn(5, 2) @ torch.randn(2, 8)


CHANGES = {
    "load_state_dict": lambda model: model.load_state_dict({k: v + 1 for k, v in model.state_dict().items()}),
    "assign": assign,
    "merge_lora": merge_lora,
    "new_data": lambda model: setattr(model[0].weight, "data", torch.randn(16, 3, 3, 3)),
    "one_element": lambda model: model[6].bias.data[3].fill_(7),
    "buffer": lambda model: model[1].running_var.mul_(3),
    "numpy": lambda model: model[6].bias.detach().numpy().fill(2),
}


def test_weights_are_never_stale():
    model, x = small_network(), torch.randn(1, 3, 5, 5)
    fast = compiled(model)
    for name, change in CHANGES.items():
        for _ in range(40):
            before = fast(x)
        change(model)
        after = fast(x)
        assert_close(after, copy.deepcopy(model)(x), msg=name)
        assert not torch.allclose(before, after), name
    assert total("refits") == 5
    assert (len(kilnrt.pytorch.report()), total("weights_as_inputs")) == (1, 0)


def test_a_write_is_seen_by_every_graph_that_holds_the_weight():
    layer = nn.Linear(3, 3)
    fast, inputs = compiled(layer, dynamic=False), (torch.randn(1, 3), torch.randn(2, 3))
    for _ in range(2):
        for x in inputs:
            assert_close(fast(x), layer(x))
        layer.weight.data.mul_(2)


def test_reading_a_weight_refits_nothing():
    layer, x = nn.Linear(3, 3), torch.randn(1, 3)
    fast = compiled(layer)
    fast(x), layer.weight.data_ptr(), layer.bias.data.add_(0), fast(x)
    assert (total("builds"), total("refits")) == (1, 0)


@pytest.mark.parametrize("replaces", [False, True])
def test_a_weight_that_keeps_changing_becomes_an_input(replaces):
    layer, x = nn.Linear(3, 3), torch.randn(1, 3)
    fast = compiled(layer)
    for _ in range(12):
        layer.bias.data = layer.bias.data + 1 if replaces else layer.bias.data.add_(1)
        assert_close(fast(x), layer(x))
    assert (total("weights_as_inputs"), total("builds") + total("refits")) == (1, 4)


def test_weights_in_memory_that_others_write_are_inputs(tmp_path):
    model, x = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), torch.randn(1, 3)
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    model.load_state_dict(torch.load(tmp_path / "weights.pt", mmap=True), assign=True)
    borrowed = np.ones(3, np.float32)
    model[0].bias, model[1].bias = nn.Parameter(torch.from_numpy(borrowed)), nn.Parameter(torch.ones(3))
    lent = model[1].bias.detach().numpy()
    fast = compiled(model)
    for _ in range(2):
        assert_close(fast(x), model(x))
        borrowed += 1
        lent += 2
    assert total("weights_as_inputs") == 2


def test_layers_that_share_a_graph_keep_their_own_engines():
    def run(layer, x):
        return layer(x).relu()

    layers, x, fast = [nn.Linear(3, 3) for _ in range(4)], torch.randn(2, 3), compiled(run)
    for layer in layers * 2:
        assert_close(fast(layer, x), run(layer, x))
    assert (len(kilnrt.pytorch.report()), total("builds"), total("refits")) == (1, 4, 0)

    def engines():
        gc.collect()
        return sum(type(value) is kilnrt.Engine for value in gc.get_objects())

    before = engines()
    del layers[1]
    assert engines() == before - 1


def test_mutated_inputs_and_buffers(device):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.seen = nn.Buffer(torch.zeros(3, device=device))

        def forward(self, x, y):
            x[1:].mul_(2)
            self.seen.add_(y[0])
            return x + y + self.seen, x

    model, twin = Counter(), Counter()
    fast = compiled(model)
    for aliased in (False, False, True):
        mine = torch.randn(2, 3, 3, device=device)
        theirs = mine.clone()
        results = fast(mine[0], mine[0 if aliased else 1].t())
        assert_close(results, twin(theirs[0], theirs[0 if aliased else 1].t()))
        assert_close((mine, model.seen), (theirs, twin.seen))
        assert results[1].data_ptr() == mine.data_ptr()
    assert total("refits") == 0


def test_results_have_eager_modes_strides_and_aliases():
    def model(x):
        y = x.exp()
        return y, y.t()[1:], (x + 1).t(), x[0], x.sum(0).expand(2, -1), x.sin().as_strided((2, 2), (1, 2), 1)

    for x in (
        torch.randn(3, 4),
        torch.randn(4, 3).t(),
        torch.randn(6, 9)[::2, 1:5],
        torch.randn(4).expand(3, 4),
    ):
        results = compiled(model)(x)
        assert_close(results, model(x), check_stride=True)
        assert results[1].untyped_storage().data_ptr() == results[0].untyped_storage().data_ptr()
        assert results[3].data_ptr() == x.data_ptr()
        assert fallbacks() == ["aten.as_strided"]


def test_autocast_gives_eager_modes_types(device):
    model, x = small_network().to(device), torch.randn(2, 3, 9, 11, device=device)
    fast = compiled(model)
    with torch.autocast(device):
        assert_close(fast(x), model(x), atol=0.01, rtol=0.01)
    assert_close(fast(x), model(x))
    assert fallbacks() == []


def test_a_call_that_needs_gradients_gets_them(caplog):
    model, x = small_network(), torch.randn(2, 3, 9, 11)
    fast = compiled(model)
    with torch.enable_grad():
        gradients = [torch.autograd.grad(f(x).square().sum(), [*model.parameters()]) for f in (fast, model)]
    assert_close(*gradients, rtol=0, atol=0)
    assert "torch.no_grad()" in caplog.text
    assert not fast(x).requires_grad
    assert total("pieces") == 1


def test_gradients_follow_the_grad_mode_inside_the_graph():
    layer, x = nn.Linear(3, 3), torch.randn(2, 3)
    assert compiled(torch.enable_grad()(lambda x: layer(x) + 1))(x).grad_fn is not None
    with torch.enable_grad():
        assert not compiled(torch.no_grad()(lambda x: layer(x) + layer.bias.expand(2, 3).float()))(
            x
        ).requires_grad
    assert (total("pieces"), fallbacks()) == (1, [])


def test_ranges_widen_without_a_build_for_each_size(device):
    layer = nn.Linear(4, 4).to(device)

    def model(x, offset):
        return (
            median_of_rows(layer(x).flatten(0, 1)).view(x.shape)
            + torch.arange(x.size(1), device=device)[:, None]
            + offset
        )

    fast = compiled(model, dynamic=True)
    for length in (5, *range(2, 40)):
        x = torch.randn(2 + length % 2, length, 4, device=device)
        assert_close(fast(x, length + 3), model(x, length + 3))
    assert fallbacks() == ["kiln_tests.median_of_rows"]
    assert total("builds") <= 3 * total("pieces")
    assert_close(fast(x, -7), model(x, -7))


def test_a_marked_range_is_built_at_once():
    model, x = nn.Linear(5, 2), torch.randn(2, 5)
    torch._dynamo.mark_dynamic(x, 0, min=2, max=50)
    fast = compiled(model)
    for given in (x, torch.randn(50, 5), torch.randn(7, 5)):
        assert_close(fast(given), model(given))
    assert total("builds") == 1


def test_a_later_start_neither_traces_nor_tunes(tmp_path, monkeypatch):
    from kilnrt.pytorch import _tracing

    model, x, messages = small_network(), torch.randn(1, 3, 5, 5), []
    options = {"cache_folder": tmp_path, "log": lambda level, message: messages.append(message)}
    compiled(model, options=options)(x)
    with monkeypatch.context() as patch:
        patch.delattr(_tracing, "Tracer")
        assert_close(compiled(model, options=options)(x), model(x))
        assert "Using the cached engine" in messages[-1]
        merge_lora(model)
        assert_close(compiled(model, options=options)(x), model(x))
    [entry] = (tmp_path / "pytorch").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert_close(compiled(model, options=options)(x), model(x))


def test_a_data_loader_calibrates():
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = small_network()

        def forward(self, image, shift):
            return shift + self.body(image)

    model, images, shifts = Pair(), torch.randn(16, 3, 9, 11), torch.randn(16, 5)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(images, shifts, torch.arange(16)), 4)
    options = {"precision": "int8", "calibration": loader}
    given = (images[:4].contiguous(memory_format=torch.channels_last), shifts[:4])
    error = (compiled(model, options=options, fullgraph=True)(*given) - model(*given)).abs().max()
    assert 1e-5 < error < 0.02
    with pytest.raises(Exception, match="needs fullgraph=True"):
        compiled(model, options=options)(*given)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precison": "fp16"}, "no option 'precison'"),
        ({"shapes": {}}, "mark_dynamic"),
        ({"precision": "f"}, "one of fp32"),
    ],
)
def test_a_wrong_option_is_an_error(options, message):
    with pytest.raises(Exception, match=message):
        compiled(lambda x: x + 1, options=options)(torch.ones(1))


@needs_gpu
def test_a_call_stays_on_the_callers_stream():
    model, source = small_network().cuda().half(), torch.randn(2, 3, 9, 11).cuda().half()
    fast, x = compiled(model), torch.zeros_like(source)
    fast(x), torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        result = fast(x.copy_(source))
        x.zero_()
        assert_close(result, model(source), atol=0.01, rtol=0.01)


def test_literals_made_on_the_cpu_are_constants_of_the_engine(device):
    def masked(x):
        mask = x.new_zeros(4, 6)
        mask[:2, 3:] = 5
        return (x + mask) / torch.sqrt(torch.tensor(8.0) * 2) + torch.arange(6.0).to(x.device)

    x = torch.randn(4, 6, device=device)
    assert_close(compiled(masked)(x), masked(x))
    assert fallbacks() == [] and total("pieces") == 1
