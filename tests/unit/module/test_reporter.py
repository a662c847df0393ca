from headrace.module import reporter as reporter_module
from headrace.module.reporter import Reporter
from headrace.module.stores import FileStore
from headrace.spec.report import ModuleState


def test_a_report_that_a_predecessor_overwrote_is_written_again(tmp_path, monkeypatch):
    store = FileStore(tmp_path / "state.json")
    old, new = Reporter(store, "old", ""), Reporter(store, "new", "")
    assert new.save()
    assert old.save()
    monkeypatch.setattr(reporter_module, "_READ_BACK_SECONDS", -1)
    assert new.save()
    assert ModuleState.model_validate_json(store.load()).report.instance == "new"
