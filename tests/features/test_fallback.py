import pytest
from long_session import start, work

from dsh.testing.model import Step

DONE = Step(text="Done.")


def models(run):
    return [request.body["model"] for request in run.requests]


@pytest.mark.parametrize(("faults", "attempts"), [(["503"] * 3, 3), (["402"], 1)])
async def test_the_fallback_takes_over_for_the_rest_of_the_turn(boot, faults, attempts):
    dsh = await start(boot, settings="fallbackModel: mock/spare")
    run = await dsh.run(Step(calls=work(1)[0].calls, faults=faults), DONE)
    assert models(run) == ["m"] * attempts + ["spare"] * 2
    assert "mock/spare takes over" in run.notices[0]
    assert models(await dsh.run(DONE)) == ["m"]


async def test_a_hiccup_or_a_bad_request_is_no_reason_to_change(boot):
    dsh = await start(boot, settings="fallbackModel: mock/spare")
    assert models(await dsh.run(Step(text="Done.", faults=["503"]))) == ["m", "m"]
    assert models(await dsh.run(Step(faults=["400"]))) == ["m"]


async def test_a_fallback_that_is_not_set_up_says_so_and_retries_go_on(boot):
    dsh = await start(boot, settings="fallbackModel: moc/spare")
    run = await dsh.run(Step(text="Done.", faults=["503"] * 4))
    assert (run.reason.kind, models(run)) == ("completed", ["m"] * 5)
    assert ["Did you mean 'mock'" in notice for notice in run.notices] == [True]
