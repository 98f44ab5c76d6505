"""Asking a registry what a tag means, and what follows where it does not tell."""

import base64
import json
import os
import threading
from pathlib import Path

import pytest

from caper_like.jobs.registries import client, logins, tags
from tests.support.cli import write
from tests.support.inside import Heard, settings_with
from tests.support.registry import Registry

OLD, NEW = (f"sha256:{letter * 64}" for letter in "ab")


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(client, "PAUSES", (0, 0))
    for name in ("DOCKER_CONFIG", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)
    with Registry() as stand_in:
        yield stand_in


def stamp_of(registry, image, heard=None):
    return tags.stamp_of(f"{registry.address}/{image}", settings_with(), heard or Heard(), threading.Event())


def log_in(**config):
    (Path.home() / ".docker").mkdir(exist_ok=True)
    (Path.home() / ".docker/config.json").write_text(json.dumps(config))


def test_a_digest_is_learned_without_a_pull_and_through_an_outage(registry):
    digest = registry.push("lab/bwa:latest", b"{}")
    assert stamp_of(registry, "lab/bwa") == digest
    assert ("GET", "/v2/lab/bwa/manifests/latest") not in registry.requests
    registry.faults, registry.tells_digests = [503, 429], False
    assert stamp_of(registry, "lab/bwa") == digest
    registry.faults = [503] * 3
    heard = Heard()
    assert [stamp_of(registry, image, heard) for image in ("lab/bwa", "lab/bwa:0.7")] == [tags.UNKNOWN] * 2
    busy, missing = heard.warnings
    assert "503" in busy.message and "run again" in busy.advice
    assert "404" in missing.message and "are reused" in missing.advice


def test_dockers_logins_are_used_and_a_stale_one_hides_no_public_image(registry, monkeypatch):
    digest = registry.push("bwa:1", b"{}")
    log_in(auths={registry.address: {"auth": base64.b64encode(b"ana:pass:word").decode()}})
    assert stamp_of(registry, "bwa:1") == digest
    registry.login = "ana:pass:word"
    assert stamp_of(registry, "bwa:1") == digest
    log_in(auths={registry.address: {}}, credsStore="lab")
    assert stamp_of(registry, "bwa:1") == tags.UNKNOWN
    reply = json.dumps({"Username": "ana", "Secret": "pass:word"})
    write("docker-credential-lab", f"#!/bin/sh\n[ $1 = get ] && [ $(cat) = {registry.address} ] && echo '{reply}'")
    os.chmod("docker-credential-lab", 0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    assert stamp_of(registry, "bwa:1") == digest


def test_amazons_registry_gets_the_clouds_own_login(aws, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "key")
    granted = {"authorizationData": [{"authorizationToken": base64.b64encode(b"AWS:word").decode()}]}
    aws(lambda request: (200, {}, json.dumps(granted).encode()))
    own, settings = f"{'1' * 12}.dkr.ecr.eu-west-1.amazonaws.com", settings_with(backend="aws")
    assert logins.login_for(own, settings) == (b"AWS", b"word")
    assert logins.login_for(f"{own}.test", settings) is None


def test_which_images_are_asked_about():
    def asked(*images, **flags):
        return [image for image in images if tags.is_to_be_asked(image, settings_with(**flags))]

    named = ["bash:5.2", "lab/bwa", "registry.test:5000/a/b:v1.0", "127.0.0.1:9/a"]
    unnamed = ["localhost/lab/bash:1", f"bash@{OLD}", "a b", "a/../b", "a?b"]
    assert asked(*named, *unnamed, ask_registries="*") == named
    assert asked(*named, ask_registries="*", offline=True) == []
    assert asked(*named) == ["127.0.0.1:9/a"]  # so no test can reach a real one
    assert [tags.pinned(image, OLD) for image in named[:3]] == [
        f"{name}@{OLD}" for name in ("bash", "lab/bwa", "registry.test:5000/a/b")
    ]


def test_in_doubt_only_a_version_or_recent_work_is_trusted():
    def trusted(then, now, is_recent=False):
        return [each for each in ("a:1.2", "a", "a:dev") if tags.is_the_same(each, then, now, is_recent)]

    assert trusted(OLD, NEW, is_recent=True) == []
    assert trusted(OLD, tags.UNKNOWN) == trusted(tags.UNKNOWN, NEW) == ["a:1.2"]
    assert trusted(OLD, OLD) == trusted("", NEW) == trusted(OLD, "") == ["a:1.2", "a", "a:dev"]
    assert trusted(tags.UNKNOWN, tags.UNKNOWN, is_recent=True) == ["a:1.2", "a", "a:dev"]
