# SPDX-License-Identifier: GPL-2.0-or-later

LAB := scripts/amdvi-lab
VENV := scripts/in-venv
JOBS := logical
SOAK := 1

# Through the environment, so that quotes and dollars in CMD reach the guest's shell as typed.
unexport CMD
export GUEST_COMMAND := $(value CMD)

.PHONY: help run-vm test test-long lint fuzz bench validate avocado

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

run-vm: ## Open a guest shell, or run CMD='...'; ARGS='...' are options of `amdvi-lab run`
	@$(LAB) run $(ARGS) $(if $(GUEST_COMMAND),-- sh -c "$$GUEST_COMMAND")

test: ## Run the tests in JOBS processes, or 0 for this one; ARGS='...' are pytest's
	@ci/prepare
	@$(VENV) pytest -n $(JOBS) --dist worksteal $(ARGS)

test-long: ## Run the slow tests, or a PART of tests/long-parts.toml; SOAK=N multiplies their counts
	@ci/prepare
	@AMDVI_LAB_SOAK=$(SOAK) $(VENV) pytest -n $(JOBS) --dist worksteal -m long \
		$(if $(PART),--part=$(PART)) $(ARGS)

lint: ## Run ruff, mypy, shellcheck, actionlint, clippy and both checkpatch scripts
	@$(VENV) ci/lint

fuzz: ## Fuzz the model's core, for DURATION=600 seconds
	@$(VENV) ci/fuzz $(DURATION)

bench: ## Compare the IOMMU models' speed
	@$(LAB) bench translate $(ARGS)

validate: ## Compare TARGET=ssh://HOST with the model, by its unused drive DEVICE=0000:01:00.0
	@$(LAB) validate --target '$(TARGET)' --device '$(DEVICE)' $(ARGS)

avocado: ## Run the portable tests in each variant of the model, and on any TARGET with its DEVICE
	@ci/prepare
	@$(VENV) python tests/hardware/job.py --target '$(TARGET)' --device '$(DEVICE)' $(ARGS)
