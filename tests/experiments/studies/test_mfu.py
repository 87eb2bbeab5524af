import random
from dataclasses import replace
from itertools import product

import pytest

import hbdlab
from hbdlab.core.errors import InputError
from hbdlab.emulator.workloads.training.gpu import GPU_TYPES
from hbdlab.emulator.workloads.training.plan import GpuSupply, TrainingPlan, divides, plan_problems
from hbdlab.emulator.workloads.training.transformer import Transformer
from hbdlab.experiments.scenario.transformers import GPT_MOE, LLAMA, load_model
from hbdlab.experiments.studies.mfu import mfu_study, published_runs
from hbdlab.experiments.studies.pipeline_formula import BlockSeconds, Pipeline
from hbdlab.experiments.studies.plan_scenario import plan_scenario
from hbdlab.experiments.studies.plan_search import PlanLimits, best_step
from hbdlab.experiments.studies.study import write_tables
from hbdlab.experiments.studies.training_step import Hardware, StepFormula

SMALL = "layers: 8\nhidden: 1024\nffn: 4096\nheads: 16\nsequence: 1024\nglobal_batch: 64\n"


def test_the_models_have_their_published_sizes():
    assert LLAMA.parameters == pytest.approx(405.85e9, rel=1e-3)
    assert 1.1e12 < GPT_MOE.parameters < 1.2e12


def training_step(model, plan, hardware):
    return StepFormula(model, plan, hardware).estimate()


def with_gpu(**figures):
    return Hardware(replace(GPU_TYPES["h100"], **figures))


def test_the_model_is_above_metas_runs_by_no_more_than_the_docs_state():
    runs = published_runs()
    assert [(run["gpus"], run["mfu_published"]) for run in runs] == [(8192, 0.43), (16384, 0.41)]
    assert all(0 < run["mfu"] / run["mfu_published"] - 1 < 0.135 for run in runs)


@pytest.mark.parametrize(("pp", "interleave", "micro_batches"), [(4, 1, 8), (4, 1, 2), (4, 3, 8), (8, 2, 1000)])
def test_equal_stages_have_megatrons_bubble(pp, interleave, micro_batches):
    """arXiv 2104.04473, section 2.2."""
    pipeline = Pipeline([[BlockSeconds(1, 2, 0, 0)]] * (pp * interleave), [0] * pp, 0, micro_batches)
    assert pipeline.seconds() == pytest.approx(3 * (micro_batches * interleave + pp - 1))


def test_tp_takes_four_ring_all_reduces_a_layer_and_one_at_each_end():
    hardware = with_gpu(hbd_efficiency=1, hop_s=0, collective_s=0)
    all_reduce_s = 2 * 7 / 8 * (8192 * 16384 * 2) / 800e9
    step = training_step(LLAMA, TrainingPlan(8, 1, 2048, sequence_parallel=False), hardware)
    assert step.seconds["tp"] == pytest.approx((126 * 4 + 2) * all_reduce_s)


def test_perfect_hardware_reaches_its_peak():
    # Flash attention makes 7 half products where MFU counts 6 whole ones.
    hardware = with_gpu(matmul_efficiency=1, attention_efficiency=3.5 / 6, memory_bytes_s=1e30, kernel_s=0)
    assert training_step(LLAMA, TrainingPlan(1), hardware).mfu == pytest.approx(1)


def random_steps(count, experts):
    choose = random.Random(count).choice
    while count:
        model = replace(load_model("gpt-moe" if experts else "llama-3.1-8b"), layers=choose([8, 12, 15]))
        plan = TrainingPlan(
            *(choose([1, 2, 4, 8, 16]), choose([1, 2, 3, 4]), choose([2, 4])),
            *(choose([1, 2]), choose([1, 2])) if experts else (1, 1),
            *(choose([1, 2]), choose([1, 2, 4]), choose(["none", "selective", "full"]), choose([True, False])),
        )
        model = replace(model, global_batch=plan.dp * plan.micro_batch * choose([1, 2, 3, 4, 9, 19]))
        hardware = Hardware(GPU_TYPES[choose(["h100", "a100"])], domain=choose([None, 8] if plan.tp <= 8 else [None]))
        if not any(plan_problems(model, plan, GpuSupply(plan.grid.gpus, hardware.domain or 4))):
            count -= 1
            yield model, plan, hardware


def run_s(scenario):
    return hbdlab.run(scenario, engine="flow")["goodput"]["healthy_step_s"]


@pytest.mark.parametrize(("model", "plan", "hardware"), [*random_steps(16, experts=False), *random_steps(8, True)])
def test_the_formula_agrees_with_a_run_unless_ep_or_cp_contends_with_dp(model, plan, hardware):
    formula = StepFormula(model, plan, hardware)
    step_s = formula.estimate().step_s
    most = 1.03 if plan.ep == plan.cp == 1 else 1.1
    assert 0.999 < run_s(plan_scenario(model, plan, hardware)) / step_s < most
    assert formula.pipeline.least_seconds() <= step_s * (1 + 1e-9)


def test_the_search_finds_what_timing_every_plan_finds():
    model, hardware = replace(load_model("llama-3.1-8b"), layers=8, global_batch=32), with_gpu(memory_bytes=12 * 2**30)
    plans = [
        TrainingPlan(tp, pp, 16 // (tp * pp), micro_batch=size, interleave=interleave, recompute=recompute)
        for tp, pp, size, interleave in product((1, 2, 4, 8, 16), (1, 2, 4), (1, 2, 4, 8), (1, 2, 4, 8))
        for recompute in ("none", "selective", "full")
        if tp * pp <= 16
    ]
    steps = [training_step(model, plan, hardware) for plan in plans if divides(model, plan)]
    fitting = [step for step in steps if step.memory_bytes <= 0.9 * 12 * 2**30]
    assert max(step.mfu for step in fitting) < max(step.mfu for step in steps)
    assert best_step(model, 16, hardware, PlanLimits()).mfu == pytest.approx(max(step.mfu for step in fitting))


def test_the_best_plan_is_written_as_a_scenario_that_agrees(tmp_path):
    model = load_model("llama-3.1-8b", ["layers=8", "global_batch=64", "name=mine: 8 #layers"])
    gpu = replace(GPU_TYPES["a100"], flops=400e12, memory_bytes=40 * 2**30, matmul_efficiency=0.5, dcn_efficiency=0.4)
    study = mfu_study(model, [2, 6, 32, 48], Hardware(gpu, hbd_bps=1e12, dcn_bps=100e9), PlanLimits())
    write_tables(study, tmp_path, [])
    half_a_node, odd_stage, even, rounded_up = study.rows
    result = hbdlab.run(tmp_path / even["scenario"], engine="flow")
    assert result["model"]["mfu"] == pytest.approx(even["mfu"], rel=0.03)
    assert result["model"]["memory_gib"] == pytest.approx(even["memory_gib"], rel=0.001)
    assert run_s(tmp_path / rounded_up["scenario"]) == pytest.approx(rounded_up["step_s"], rel=0.03)
    assert run_s(tmp_path / half_a_node["scenario"]) == pytest.approx(half_a_node["step_s"], rel=0.03)
    assert odd_stage["mfu"]
    assert odd_stage["scenario"] is None
    assert "6 GPUs has no scenario" in study.notes[-2]
    assert "On 48 GPUs no plan divides the batch" in study.notes[-1]


@pytest.mark.parametrize(("layers", "words"), [(2, "0.13 billion"), (100, "1.4 billion"), (1000, "13 billion")])
def test_the_title_gives_a_small_models_size(layers, words):
    """12 x 1024 x 1024 a layer, and 105 million in the embeddings."""
    shape = {"hidden": 1024, "ffn": 4096, "heads": 16, "sequence": 64, "global_batch": 1}
    assert words in mfu_study(Transformer("small", layers, **shape), [4], Hardware(), PlanLimits()).title


def test_imbalance_slows_only_plans_with_ep():
    even, uneven = (load_model("gpt-moe", [f"imbalance={share}"]) for share in ("0", "50%"))
    for ep, slower in [(1, False), (8, True)]:
        fast, slow = (training_step(model, TrainingPlan(16, 16, 32, ep=ep), Hardware()).mfu for model in (even, uneven))
        assert (slow < fast) == slower


def test_no_plan_fits_where_the_training_state_alone_is_too_large():
    assert 18 * LLAMA.parameters > 64 * 80 * 2**30
    assert best_step(LLAMA, 64, Hardware(), PlanLimits()) is None
    with pytest.raises(InputError, match="no plan trains"):
        mfu_study(LLAMA, [64], Hardware(), PlanLimits())


def test_plans_use_every_gpu_and_the_dgx_stops_at_tp_8():
    for row in mfu_study(LLAMA, [1536, 131072], Hardware(), PlanLimits()).rows:
        assert row["tp"] * row["pp"] * row["dp"] == row["gpus"]
        assert row["memory_gib"] < 80
        assert row["tp_dgx"] <= 8
        assert row["mfu"] >= row["mfu_dgx"]
    assert row["tp"] > 8


def test_cp_fills_the_pipeline_that_a_dgx_cannot():
    dgx = Hardware(domain=8)
    without, with_cp = (best_step(LLAMA, 131072, dgx, PlanLimits(cp=most)) for most in (1, 8))
    assert with_cp.plan.grid.gpus == 131072
    assert with_cp.plan.micro_batches(LLAMA) > without.plan.micro_batches(LLAMA)
    assert with_cp.seconds["bubble"] < without.seconds["bubble"] / 10


def test_a_model_file_is_read(tmp_path):
    (tmp_path / "small.yaml").write_text(SMALL + "vocabulary: 1000")
    model = load_model(str(tmp_path / "small.yaml"))
    assert (model.name, model.parameters) == ("small", 8 * 12 * 1024**2 + 2 * 1000 * 1024)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALL.replace("layers", "layer"), "did you mean layers"),
        (SMALL.replace("layers: 8\n", ""), "model.yaml: layers: this key is required; add it"),
        (SMALL.replace("4096", "4,096"), "ffn.*thousands"),
        (SMALL.replace("4096", "4.096"), "ffn"),
        (SMALL.replace("16", "24"), "heads: 24 does not divide"),
        (SMALL + "top_k: 2", "more than experts"),
        (SMALL + "imbalance: 20", "imbalance.*25%"),
        (SMALL + "gated: maybe", "gated: maybe is not allowed; use true or false"),
        ("- 1", "keys and values"),
    ],
)
def test_a_bad_model_file_is_refused_with_its_key(tmp_path, text, message):
    (tmp_path / "model.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_model(str(tmp_path / "model.yaml"))
