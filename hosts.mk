# The real MONAI Label and MONAI Deploy, each in its own environment under .envs/, on the newest Python that it supports.
LABEL_PYTHON := 3.12
DEPLOY_PYTHON := 3.13

.PHONY: test-hosts

# -rP shows the measured agreement.
test-hosts: install .envs/label/installed .envs/deploy/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -rP tests/hosts/real

# monailabel's wheel has a nonstandard name for its data directory, so uv does not install the sample apps in it.
.envs/label/installed: requirements-label.lock | $(UV)
	$(UV) venv -q --clear --force --python $(LABEL_PYTHON) $(@D)
	$(UV) pip install --python $(@D) -c $< --group label
	cp -R $(@D)/lib/python$(LABEL_PYTHON)/site-packages/monailabel-*.data/data/monailabel $(@D)
	touch $@

.envs/deploy/installed: requirements-deploy.lock | $(UV)
	$(UV) venv -q --clear --force --python $(DEPLOY_PYTHON) $(@D)
	$(UV) pip install --python $(@D) -c $< -r pyproject.toml --group deploy
	touch $@
