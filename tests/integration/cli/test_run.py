"""`headrace run` as a supervisor, with suspend, resume and status."""

import json
import signal
import subprocess

import psutil
import pytest

MODULES = ("capture", "applier/copy")


@pytest.fixture
def running(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY)")
    pipeline.start()
    return pipeline


def resume_token(pipeline):
    return json.loads(pipeline.module_file("capture", "config.json").read_text())["resumeToken"]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("number", "exit_status"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_nothing_outlives_a_run(running, number, exit_status):
    modules = [running.process(module) for module in MODULES]
    run = modules[0].parent()
    modules[0].suspend()
    run.send_signal(number)
    assert run.wait(30) == exit_status
    running.until(lambda: all(map(has_ended, modules)))
    assert running.status()["state"] == "Pending"
    assert "not Ready" in running.cli("status")
    kept = [path for path in (running.folder / ".headrace").rglob("*") if path.is_file()]
    assert not [path for path in kept if running.source.password in path.read_text()]


def test_a_new_run_is_a_resume_and_a_restarted_module_is_not(running):
    assert "already running" in running.cli("run", expect=2)
    token, killed = resume_token(running), running.process("capture")
    running.kill("capture")
    running.source("INSERT INTO t VALUES (1)")
    running.await_equal()
    assert running.process("capture") != killed
    assert resume_token(running) == token
    running.stop()
    running.start()
    assert resume_token(running) != token


def test_an_edit_restarts_only_the_module_that_it_concerns(running):
    capture, applier = (running.process(module) for module in MODULES)
    running.manifest.write_text("kind: [")
    running.until(lambda: "edit is refused" in running.log())
    running.spec["source"]["slot"] = {"name": "another"}
    running.write_manifest()
    running.until(lambda: "spec.source.slot.name" in running.log())

    del running.spec["source"]["slot"]
    running.handle("skip")
    running.apply()
    running.await_state("Healthy")
    assert running.process("capture") == capture
    assert has_ended(applier)


def test_a_secret_that_comes_later_is_picked_up_in_place(pipeline):
    pipeline.both("CREATE TABLE t (id int PRIMARY KEY)")
    secret = pipeline.secrets.pop("target")
    pipeline.start(wait=False)
    pipeline.await_error("SecretMissing")
    applier = pipeline.process("applier/copy")
    pipeline.secrets["target"] = secret
    pipeline.write_manifest()
    pipeline.await_state("Healthy")
    assert pipeline.process("applier/copy") == applier


def test_suspend_holds_changes_back_until_resume_and_status_follows(running):
    command = ["headrace", "status", "-f", running.manifest, "--watch", "-o", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watching:
        try:
            states = (json.loads(line)["state"] for line in watching.stdout)
            assert "Healthy" in states
            running.cli("suspend", "--target", "copy")
            assert "Suspended" in states
            running.source("INSERT INTO t VALUES (1)")
            running.await_captured()
            assert "is suspended" in running.cli("verify", expect=1)
            assert "copy is still suspended" in running.cli("resume")
            assert running.target("TABLE t") == []
            running.cli("resume", "--target", "copy")
            assert "Healthy" in states
        finally:
            watching.terminate()
    running.await_rows("TABLE t", [(1,)])
