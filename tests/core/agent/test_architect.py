from dsh.testing import Step
from loops import LOOPS


def test_one_model_plans_and_reviews_and_a_cheaper_one_edits(cli, workspace, tmp_path):
    write = ("write", {"file_path": "a.txt", "content": "edited"})
    task = cli.script(
        Step(calls=[write]),
        Step(calls=[("hand_off", {"plan": "Write a.txt."})]),
        Step(calls=[write, ("hand_off", {"plan": "Pass it on."})]),
        Step(text="Written."),
        Step(text="Reviewed."),
    )
    (tmp_path / "p.yml").write_text(LOOPS["architect-loop"])
    done = cli("headless", "--patch", tmp_path / "p.yml", "--model", "deepseek-v4-pro", task)
    requests = cli.model.exchanges
    assert (done.stdout, (workspace / "a.txt").read_text()) == ("Reviewed.\n", "edited")
    assert [request.body["model"].rpartition("-")[2] for request in requests] == ["pro", "pro", "flash", "flash", "pro"]
    assert ["there is no tool" in result for result in requests[-1].results] == [True, False, False, True]
    assert requests[4].raw.startswith(requests[1].raw.rpartition(b"]")[0])
