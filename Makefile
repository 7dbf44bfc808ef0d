PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: setup demo tables test test-slow lint bench

setup: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

# These reach the shell as variables, so that a path stays one word whatever it holds.
override DATA := $(value DATA)
override OUTPUT := $(value OUTPUT)
export DATA OUTPUT
FLAGS = $${DATA:+--data.root "$$DATA"} $${SCALE:+--scale "$$SCALE"} $${DEVICES:+--trainer.devices "$$DEVICES"}
SWEEP = exec $(BIN)/python -m experiments.sweep $(FLAGS) $${SEEDS:+--seeds "$$SEEDS"} \
	$${BACKEND:+--backend "$$BACKEND"} $${OUTPUT:+--output "$$OUTPUT"} $(ARGS)

demo: $(READY)
	@exec $(BIN)/python -m experiments.fit --config ablation.yaml $(FLAGS)
	@$(SWEEP) sweeps/demo.yaml

sweep-%: sweeps/%.yaml $(READY)
	@$(SWEEP) $<

tables: $(READY)
	@$(SWEEP) --fitting $(patsubst %,sweeps/%.yaml,context-length losses prompts factorial baselines pig-keypoints pig-posture)

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-slow: $(READY)
	$(BIN)/python -m pytest -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	@for name in train-step training data-loading yolo-epoch video video-memory verbs report models reading; do \
		echo "$$name"; $(BIN)/python -m benchmarks $$name $${DATA:+--data "$$DATA"} || exit; done
