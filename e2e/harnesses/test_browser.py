"""Runs browser.test.mjs against a fleet on its defaults, and against one that is set up as Terraform does it."""

import os
import pathlib
import re
import shutil
import subprocess
import sys
import warnings

import pytest

HERE = pathlib.Path(__file__).parent
# The npm packages are installed beside the Python ones.
PREFIX = pathlib.Path(sys.prefix)


def browse(fleet, **env):
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not chromium:
        pytest.skip("put chromium on PATH, or name it in CHROMIUM")
    shutil.copytree(HERE / "vite-app", PREFIX / "vite-app", dirs_exist_ok=True)
    script = shutil.copy(HERE / "browser.test.mjs", PREFIX)
    env = {**os.environ, **env, "CHROMIUM": chromium, "FLEET_URL": fleet.url, "FLEET_KEY": fleet.key}
    command = ["node", "--test", "--test-reporter=tap", script]
    done = subprocess.run(command, cwd=PREFIX, env=env, stdout=subprocess.PIPE, text=True, timeout=300)
    assert done.returncode == 0, done.stdout
    for skipped in re.findall(r"^ok .* # SKIP .*", done.stdout, re.MULTILINE):
        warnings.warn(skipped, stacklevel=2)


def test_with_no_keys_on_localhost(start_fleet):
    with start_fleet("data") as fleet:
        browse(fleet)


def test_with_keys_on_a_wildcard_domain_over_https(start_fleet, tmp_path, monkeypatch):
    """Here all sessions are one site, so the browser sends one's cookie with another's requests."""
    make_secrets = HERE.parents[1] / "terraform" / "make-secrets"
    subprocess.run([make_secrets, tmp_path, "*.sandboxes.test"], check=True, capture_output=True)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    tls = ["--tls-cert", tmp_path / "dispatcher/cert.pem", "--tls-key", tmp_path / "dispatcher/key.pem"]
    with start_fleet("data", "--port-domain", "sandboxes.test", *tls, rules="") as fleet:
        browse(fleet, NODE_EXTRA_CA_CERTS=str(tmp_path / "ca.pem"))
