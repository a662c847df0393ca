"""The copy from which capture cleans up follows a rotation and outlasts a deletion."""

import shutil

from headrace.module.pod.kept_secrets import KeptSecrets


def test_copy_is_the_last_content_that_was_mounted(tmp_path):
    mount = tmp_path / "mounted" / "client"
    kept = KeptSecrets(mount.parent, {"client": ["tls.crt", "user.crt"]}, tmp_path / "kept")

    def content():
        return {path.name: path.read_text() for path in kept.latest().glob("client/*")}

    assert content() == {}
    mount.mkdir(parents=True)
    (mount / "tls.crt").write_text("first")
    assert content() == {"tls.crt": "first"}
    (mount / "tls.crt").unlink()
    (mount / "user.crt").write_text("second")
    assert content() == {"user.crt": "second"}
    shutil.rmtree(mount)
    assert content() == {"user.crt": "second"}
