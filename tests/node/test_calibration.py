"""The parts of the node that need no ComfyUI. tests/interop/check_node.py runs the rest inside one."""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path

import torch
from quantlens_calibration import calibration
from quantlens_calibration.gather import ROWS_PER_CALL, Gatherer
from quantlens_calibration.sensitivity import SensitivityPass
from quantlens_calibration.taps import Taps
from safetensors.torch import load_file, save_file

CLI = "build/release/bin/quantlens-cli"
WIDTH = 256


def made_inputs(rows: int, seed: int = 0) -> torch.Tensor:
    """Always along the same eight strong directions."""
    directions = torch.randn(8, WIDTH, generator=torch.Generator().manual_seed(99))
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(rows, 8, generator=generator) @ directions * 3 + torch.randn(rows, WIDTH, generator=generator)


def one_layer() -> torch.nn.Module:
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(WIDTH, 64, bias=False))


def gathered(
    model: torch.nn.Module, inputs: torch.Tensor, earlier: "calibration.Calibration | None" = None
) -> calibration.Calibration:
    gatherer = Gatherer(Taps(model), rank=16)
    with gatherer.listening():
        model(inputs)
    return gatherer.added_to(earlier or {})


def moment_error(layer: calibration.LayerRecord, inputs: torch.Tensor) -> float:
    modelled = layer.sketch.T @ layer.sketch
    modelled += torch.diag(layer.squares - modelled.diag())
    exact = inputs.T @ inputs / len(inputs)
    return float((modelled - exact).square().sum().sqrt() / exact.square().sum().sqrt())


class CalibrationTest(unittest.TestCase):
    def setUp(self) -> None:
        torch.set_grad_enabled(False)
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_statistics_are_those_of_the_inputs(self) -> None:
        inputs = made_inputs(400)
        layer = gathered(one_layer(), inputs.view(2, 200, WIDTH))["0"]
        self.assertEqual((layer.samples, layer.peak), (400, float(inputs.abs().max())))
        self.assertEqual(layer.sketch.shape, (16, WIDTH))
        self.assertTrue(torch.allclose(layer.squares, inputs.square().mean(0)))
        self.assertLess(moment_error(layer, inputs), 0.02)

    def test_a_sample_of_a_long_call_keeps_its_one_huge_token(self) -> None:
        inputs = made_inputs(20 * ROWS_PER_CALL)
        inputs[777, :4] = 5000
        layer = gathered(one_layer(), inputs)["0"]
        self.assertTrue(torch.allclose(layer.squares, inputs.square().mean(0), rtol=1e-4))
        self.assertTrue((layer.sketch.square().sum(0) <= layer.squares * 1.0001).all())
        self.assertLess(moment_error(layer, inputs), 0.1)

    def test_runs_add_up_through_the_file(self) -> None:
        path, runs = self.folder / "new" / "c.safetensors", [made_inputs(50 * n, n) * n for n in range(1, 9)]
        for inputs in runs:
            calibration.save(gathered(one_layer(), inputs, calibration.load(path)), path)
        layer, inputs = calibration.load(path)["0"], torch.cat(runs)
        self.assertEqual(layer.samples, len(inputs))
        self.assertTrue(torch.allclose(layer.squares, inputs.square().mean(0), rtol=1e-4))
        self.assertLess(moment_error(layer, inputs), 0.02)
        self.assertEqual(list(path.parent.iterdir()), [path])

    def test_listening_changes_nothing_and_ends_with_a_failure(self) -> None:
        model, inputs = one_layer(), made_inputs(2 * ROWS_PER_CALL)
        plain, random_state = model(inputs), torch.get_rng_state()
        gatherer = Gatherer(Taps(model))
        with self.assertRaises(KeyError), gatherer.listening():
            self.assertTrue(torch.equal(model(inputs), plain))
            raise KeyError
        model(inputs)
        self.assertEqual(gatherer.added_to({})["0"].samples, len(inputs))
        self.assertTrue(torch.equal(torch.get_rng_state(), random_state))

    def test_autocast_does_not_reach_the_sums(self) -> None:
        model, inputs = one_layer(), made_inputs(100)
        gatherer = Gatherer(Taps(model), rank=16)
        with torch.autocast("cpu"), gatherer.listening():
            model(inputs)
        self.assertTrue(torch.equal(gatherer.added_to({})["0"].sketch, gathered(model, inputs)["0"].sketch))

    def test_silent_spoilt_and_blank_layers(self) -> None:
        model = torch.nn.ModuleDict({name: torch.nn.Linear(4, 4) for name in ("silent", "spoilt", "blank")})
        gatherer = Gatherer(Taps(model))
        with gatherer.listening():
            model["spoilt"](torch.full((2, 4), torch.inf))
            model["blank"](torch.zeros(2, 4))
        self.assertEqual((gatherer.silent_layers(), gatherer.spoilt_layers()), (["silent"], ["spoilt"]))
        layers = gatherer.added_to({})
        self.assertEqual(list(layers), ["blank"])
        self.assertFalse(layers["blank"].sketch.any())
        self.assertRaisesRegex(calibration.CalibrationError, "nothing", calibration.save, {}, self.folder / "none")

    def test_sensitivity_is_a_layers_share_of_the_output(self) -> None:
        torch.manual_seed(1)
        model = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH) for _ in range(2))
        inputs = torch.randn(300, WIDTH)

        def probe() -> torch.Tensor:
            result: torch.Tensor = 3 * model[0](inputs) + model[1](inputs)
            return result

        gatherer = Gatherer(Taps(model))
        with gatherer.listening():
            probe()
        trials = SensitivityPass(gatherer.taps, [probe, probe])
        layers = trials.added_to(gatherer.added_to({}))
        self.assertEqual((trials.runs(), layers["0"].probes), (4, 2))
        self.assertAlmostEqual(layers["0"].sensitivity, 0.9, delta=0.03)
        self.assertAlmostEqual(layers["1"].sensitivity, 0.1, delta=0.01)

    def test_noise_follows_the_size_of_each_row(self) -> None:
        model, inputs, gains = one_layer(), made_inputs(300), torch.ones(64)
        # The model makes up for some small rows, whose rounding errors are as small.
        model[0].weight[:32] /= 100
        gains[:32] = 100
        layers = SensitivityPass(Taps(model), [lambda: model(inputs) * gains]).added_to(gathered(model, inputs))
        self.assertAlmostEqual(layers["0"].sensitivity, 1, delta=0.3)

    def test_other_files_are_never_added_to(self) -> None:
        path = self.folder / "model.safetensors"
        save_file(one_layer().state_dict(), path)
        self.assertRaisesRegex(calibration.CalibrationError, "not a calibration", calibration.load, path)
        path.write_text("notes")
        self.assertRaisesRegex(calibration.CalibrationError, "cannot be added to", calibration.load, path)
        with self.assertRaisesRegex(calibration.CalibrationError, "no layer 0 with 256 inputs"):
            calibration.require_same_model(gathered(one_layer(), made_inputs(9)), {"0": 128}, path)

    def test_the_released_file_opens_whole(self) -> None:
        released, copy = Path("tests/fixtures/calibration-1.safetensors"), self.folder / "copy.safetensors"
        calibration.save(calibration.load(released), copy)
        old, new = load_file(released), load_file(copy)
        self.assertTrue(all(torch.equal(new[name], tensor) for name, tensor in old.items()))

    def test_quantlens_rounds_better_for_inputs_that_it_has_not_seen(self) -> None:
        model, unseen = one_layer(), made_inputs(500, 2)
        source, recorded, output, decoded = (self.folder / f"{name}.safetensors" for name in "abcd")
        save_file(model.state_dict(), source)
        calibration.save(gathered(model, made_inputs(500, 1)), recorded)

        def error_with(rounding: str) -> float:
            options = ["--format", "w4a8", "--include", ".", "--calibration", str(recorded), "--rounding", rounding]
            reports = [
                subprocess.run([CLI, "convert", *call, "--force", "--json"], check=True, capture_output=True).stdout
                for call in ([str(source), str(output), *options], [str(output), str(decoded), "--format", "fp32"])
            ]
            original = model(unseen)
            error = float((unseen @ load_file(decoded)["0.weight"].T - original).norm() / original.norm())
            self.assertAlmostEqual(json.loads(reports[0])["layers"][0]["output_rel_l2"] / error, 1, delta=0.1)
            return error

        self.assertLess(error_with("calibrated"), 0.4 * error_with("nearest"))
